//! What the master does unless it is switched off.

use staffa_model::{AdminCommand, Switch};

use super::{Command, Offer};
use crate::arguments::Arguments;
use crate::failure::{Failure, Result};
use crate::session::Session;
use crate::value::Value;

const SPLIT_OR_MERGE: Offer = Offer::Words(&["SPLIT", "MERGE"]);

pub(super) const COMMANDS: &[Command] = &[
    Command::giving(
        "balance_switch",
        |session, arguments| set(session, arguments, Switch::Balance, "Previous balancer state : "),
        "Allows or stops the moves that nobody asks for, and shows whether they were allowed before.
  balance_switch false",
    )
    .offering(Offer::NOTHING, Offer::NOTHING),
    Command::giving(
        "balancer_enabled",
        |session, arguments| show(session, arguments, Switch::Balance),
        "Tells whether the master balances unasked.\n  balancer_enabled",
    ),
    Command::giving(
        "splitormerge_switch",
        |session, mut arguments| split_or_merge(&mut arguments).and_then(|switch| set(session, arguments, switch, "")),
        "Allows or stops all splits or all merges, yours too, and shows whether they were allowed before.
  splitormerge_switch 'SPLIT', false
  splitormerge_switch 'MERGE', true",
    )
    .offering(SPLIT_OR_MERGE, Offer::NOTHING),
    Command::giving(
        "splitormerge_enabled",
        |session, mut arguments| split_or_merge(&mut arguments).and_then(|switch| show(session, arguments, switch)),
        "Tells whether regions can be split, or merged.\n  splitormerge_enabled 'SPLIT'",
    )
    .offering(SPLIT_OR_MERGE, Offer::NOTHING),
    Command::giving(
        "normalizer_switch",
        |session, arguments| set(session, arguments, Switch::Normalize, ""),
        "Allows or stops the merges of small, idle regions, and shows the last setting.\n  normalizer_switch true",
    ),
    Command::giving(
        "normalizer_enabled",
        |session, arguments| show(session, arguments, Switch::Normalize),
        "Tells whether the master merges small, idle regions.\n  normalizer_enabled",
    ),
    Command::giving(
        "cleaner_chore_switch",
        |session, arguments| set(session, arguments, Switch::Clean, ""),
        "Allows or stops the deleting of files that nothing needs, and shows the last setting.
  cleaner_chore_switch true",
    ),
    Command::giving(
        "cleaner_chore_enabled",
        |session, arguments| show(session, arguments, Switch::Clean),
        "Tells whether the master deletes files that nothing needs.\n  cleaner_chore_enabled",
    ),
    Command::giving(
        "snapshot_cleanup_switch",
        |session, arguments| set(session, arguments, Switch::ExpireSnapshots, "Previous snapshot cleanup state : "),
        "Allows or stops the deleting of snapshots that have expired, and shows the last setting.
  snapshot_cleanup_switch true",
    ),
    Command::giving(
        "snapshot_cleanup_enabled",
        |session, arguments| show(session, arguments, Switch::ExpireSnapshots),
        "Tells whether the master deletes snapshots that have expired.\n  snapshot_cleanup_enabled",
    ),
    Command::giving(
        "catalogjanitor_switch",
        |session, arguments| set(session, arguments, Switch::CatalogJanitor, ""),
        "Stores a setting that has no effect here, and shows the last one.\n  catalogjanitor_switch true",
    ),
    Command::giving(
        "catalogjanitor_enabled",
        |session, arguments| show(session, arguments, Switch::CatalogJanitor),
        "Shows what catalogjanitor_switch stored.\n  catalogjanitor_enabled",
    ),
];

fn split_or_merge(arguments: &mut Arguments) -> Result<Switch> {
    match arguments.next::<String>("the switch")?.to_ascii_uppercase().as_str() {
        "SPLIT" => Ok(Switch::Split),
        "MERGE" => Ok(Switch::Merge),
        _ => Err(Failure::usage("the switch is 'SPLIT' or 'MERGE'")),
    }
}

fn is_on(session: &mut Session, switch: Switch) -> Result<bool> {
    Ok(!session.cluster()?.switched_off.contains(&switch))
}

fn set(session: &mut Session, mut arguments: Arguments, switch: Switch, label: &str) -> Result<Value> {
    let on = arguments.next("the setting")?;
    arguments.end()?;
    let was_on = is_on(session, switch)?;
    session.execute(AdminCommand::SetSwitch { switch, on })?;
    session.out.flag(label, was_on)
}

fn show(session: &mut Session, arguments: Arguments, switch: Switch) -> Result<Value> {
    arguments.end()?;
    let is_on = is_on(session, switch)?;
    session.out.flag("", is_on)
}
