//! HBase 2.6's commands that Staffa lacks, so that none is taken for a typing mistake.

/// Why, and which.
const ABSENT: [(&str, &str); 9] = [
    ("only administrators can change peers", "peer_modification_enabled peer_modification_switch"),
    (
        "it has no groups of region servers",
        "add_rsgroup alter_rsgroup_config balance_rsgroup get_namespace_rsgroup get_rsgroup get_server_rsgroup \
        get_table_rsgroup list_rsgroups move_namespaces_rsgroup move_servers_namespaces_rsgroup move_servers_rsgroup \
        move_servers_tables_rsgroup move_tables_rsgroup remove_rsgroup remove_servers_rsgroup rename_rsgroup \
        show_rsgroup_config",
    ),
    ("it has no visibility labels", "add_labels clear_auths get_auths list_labels set_auths set_visibility"),
    (
        "set_quota and list_quotas are all its commands for quotas",
        "disable_exceed_throttle_quota disable_rpc_throttle enable_exceed_throttle_quota enable_rpc_throttle \
        list_quota_snapshots list_quota_table_sizes",
    ),
    ("the master keeps every region of an enabled table open; see move", "assign close_region unassign"),
    (
        "the servers see to that themselves",
        "catalogjanitor_run cleaner_chore_run clear_compaction_queues clear_deadservers flush_master_store \
        hbck_chore_run normalize wal_roll",
    ),
    (
        "processes are configured and stopped by whatever started them",
        "stop_master stop_regionserver update_all_config update_config update_rsgroup_config",
    ),
    ("it has no such part", "change_sft change_sft_all list_unknownservers trace zk_dump"),
    (
        "see status 'detailed', list_regions, list_procedures, compact and get_slowlog_responses",
        "compact_rs get_balancer_decisions get_balancer_rejections get_largelog_responses list_locks regioninfo",
    ),
];

/// Why Staffa has no command of this name, if HBase has one.
pub(super) fn reason(name: &str) -> Option<&'static str> {
    ABSENT.iter().find(|(_, names)| names.split(' ').any(|known| known == name)).map(|(reason, _)| *reason)
}
