//! Tables and namespaces.

use bytes::Bytes;
use staffa_api::AdminExt;
use staffa_hbase::names::{self, table_from_wire};
use staffa_hbase::schema::{self, Descriptor, pairs};
use staffa_hbase::wire;
use staffa_model::{
    AdminCommand, Error, ErrorKind, Namespace, RegionId, SchemaChange, TableInfo, TableName, TableSchema, TableState,
};

use super::procedures::named_procedure;
use crate::requests::nonce;
use crate::{Answer, HbaseRpc, Request, Result, views};

/// HBase's master adds this to every table, so programs that compare descriptors expect it. It is not stored.
const DEFAULT_FILE_TRACKER: (Bytes, Bytes) =
    (Bytes::from_static(schema::FILE_TRACKER.as_bytes()), Bytes::from_static(b"DEFAULT"));

impl HbaseRpc {
    /// What a call that starts a procedure asks for, with its nonce.
    pub(super) async fn command(
        &self,
        method: &str,
        request: &Request<'_>,
    ) -> Result<Option<(AdminCommand, Option<u128>)>> {
        let (admin, deadline) = (&self.backend.admin, &request.call);
        macro_rules! command {
            ($call:ident: $message:ident => $command:expr) => {{
                let $call: wire::$message = request.decode()?;
                ($command, nonce($call.nonce_group, $call.nonce))
            }};
        }
        let alter = |table, change| {
            table_from_wire(table).map(|table| AdminCommand::AlterTable { table, changes: vec![change] })
        };
        Ok(Some(match method {
            "CreateTable" => command!(call: CreateTableCall => {
                AdminCommand::CreateTable { schema: parse_schema(&call.schema)?, split_keys: call.split_keys.clone() }
            }),
            "DeleteTable" => {
                command!(call: TableCall => AdminCommand::DropTable { table: table_from_wire(&call.table)? })
            }
            "EnableTable" => {
                command!(call: TableCall => AdminCommand::EnableTable { table: table_from_wire(&call.table)? })
            }
            "DisableTable" => {
                command!(call: TableCall => AdminCommand::DisableTable { table: table_from_wire(&call.table)? })
            }
            "truncateTable" => command!(call: TruncateCall => {
                let table = table_from_wire(&call.table)?;
                self.backend.check_disabled(deadline, &table).await?;
                AdminCommand::TruncateTable { table, preserve_splits: call.preserve_splits() }
            }),
            "ModifyTable" => command!(call: ModifyTableCall => {
                let table = table_from_wire(&call.table)?;
                let changes = schema::changes(&admin.describe_table(deadline, &table).await?.schema, &parse_schema(&call.schema)?);
                AdminCommand::AlterTable { table, changes }
            }),
            "AddColumn" => command!(call: FamilyCall => alter(&call.table, add_family(&call.family)?)?),
            "ModifyColumn" => command!(call: FamilyCall => {
                let settings = Descriptor::from_wire(&call.family.settings, &call.family.configuration).family_settings()?;
                alter(&call.table, SchemaChange::ReplaceFamily { name: call.family.name.clone(), settings })?
            }),
            "DeleteColumn" => command!(call: FamilyNamesCall => {
                alter(&call.table, SchemaChange::DeleteFamily { name: call.families.first().cloned().unwrap_or_default() })?
            }),
            "FlushTable" => {
                command!(call: FamilyNamesCall => AdminCommand::Flush { table: table_from_wire(&call.table)? })
            }
            "ExecProcedure" | "ExecProcedureWithRet" => (named_procedure(request)?, None),
            "TruncateRegion" => command!(call: TruncateRegionCall => {
                let table = table_from_wire(&call.region.table)?;
                if names::VIEWS.contains(&table.as_str()) {
                    return Err(ErrorKind::ReadOnly.error(format!("{table} is a view, which cannot be truncated")).into());
                }
                AdminCommand::TruncateRegion { table, region: RegionId(call.region.id) }
            }),
            "CreateNamespace" => {
                command!(call: NamespaceCall => AdminCommand::CreateNamespace(parse_namespace(&call.namespace)?))
            }
            "DeleteNamespace" => {
                command!(call: DeleteNamespaceCall => AdminCommand::DropNamespace { name: call.name.clone() })
            }
            "ModifyNamespace" => command!(call: NamespaceCall => {
                let Namespace { name, properties: set, .. } = parse_namespace(&call.namespace)?;
                let current = self.backend.namespace(deadline, &name).await?.properties;
                AdminCommand::AlterNamespace { name, unset: current.into_keys().filter(|it| !set.contains_key(it)).collect(), set }
            }),
            "SplitRegion" => command!(call: SplitCall => {
                let (table, region) = (table_from_wire(&call.region.table)?, Some(RegionId(call.region.id)));
                AdminCommand::Split { table, region, key: call.key.clone().filter(|key| !key.is_empty()) }
            }),
            "MergeTableRegions" => command!(call: MergeCall => {
                let mut regions = Vec::new();
                for name in &call.regions {
                    regions.push(self.find_region(deadline, name).await?.region.id);
                }
                AdminCommand::Merge { regions }
            }),
            "DispatchMergingRegions" => {
                let wire::MergeTwoCall { one, other } = request.decode()?;
                let (one, other) = (self.find_region(deadline, &one).await?, self.find_region(deadline, &other).await?);
                (AdminCommand::Merge { regions: vec![one.region.id, other.region.id] }, None)
            }
            "Snapshot" | "RestoreSnapshot" | "DeleteSnapshot" => self.snapshot_command(method, request).await?,
            _ => return Ok(None),
        }))
    }

    /// The answer to a call that only asks.
    pub(super) async fn describe(&self, method: &str, request: &Request<'_>) -> Result<Option<Answer>> {
        let (admin, call) = (&self.backend.admin, &request.call);
        let one_table = || {
            Ok::<_, crate::Exception>(table_from_wire(&request.decode::<wire::OneTable>()?.table.unwrap_or_default())?)
        };
        let tables = match method {
            "GetTableNames" => {
                let wanted: wire::ListTablesCall = request.decode()?;
                self.list(request, wanted.namespace.as_deref(), wanted.pattern.as_deref(), wanted.with_system()).await?
            }
            "GetTableDescriptors" => match request.decode::<wire::ListSchemasCall>()? {
                wanted if wanted.tables.is_empty() => {
                    self.list(request, wanted.namespace.as_deref(), wanted.pattern.as_deref(), wanted.with_system())
                        .await?
                }
                wanted => self.existing(request, &wanted.tables).await?,
            },
            "ListTableNamesByNamespace" | "ListTableDescriptorsByNamespace" => {
                self.list(request, Some(&request.decode::<wire::OneText>()?.text), None, true).await?
            }
            "ListTableNamesByState" | "ListTableDescriptorsByState" => {
                let state =
                    if request.decode::<wire::OneFlag>()?.flag { TableState::Enabled } else { TableState::Disabled };
                admin.list_tables(call, None).await?.into_iter().filter(|table| table.state == state).collect()
            }
            "GetSchemaAlterStatus" => {
                let regions = admin.list_regions(call, &one_table()?).await?.len() as u32;
                return Ok(Some(wire::AlterProgress { regions_left: 0, regions }.into()));
            }
            "GetTableState" => {
                let table = one_table()?;
                let found = self.existing(request, &[names::table_to_wire(&table)]).await?.pop();
                let found =
                    found.ok_or_else(|| ErrorKind::TableNotFound.error(format!("table {table} does not exist")))?;
                return Ok(Some(wire::StateAnswer { state: wire::OneNumber { number: found.state as i64 } }.into()));
            }
            "GetNamespaceDescriptor" => {
                let namespace = self.backend.namespace(call, &request.decode::<wire::OneText>()?.text).await?;
                return Ok(Some(wire::Namespaces { namespaces: vec![namespace_to_wire(namespace)] }.into()));
            }
            "ListNamespaceDescriptors" => {
                let namespaces = admin.list_namespaces(call).await?.into_iter().map(namespace_to_wire).collect();
                return Ok(Some(wire::Namespaces { namespaces }.into()));
            }
            "ListNamespaces" => {
                let list = admin.list_namespaces(call).await?.into_iter().map(|it| it.name.into()).collect();
                return Ok(Some(wire::ManyBytes { list }.into()));
            }
            _ => return Ok(None),
        };
        let schemas = tables.iter().map(|table| &table.schema);
        Ok(Some(match method.contains("Names") && !method.contains("Descriptors") {
            true => wire::Tables { tables: schemas.map(|schema| names::table_to_wire(schema.name())).collect() }.into(),
            false => wire::TableSchemas { schemas: schemas.map(schema_to_wire).collect() }.into(),
        }))
    }

    async fn list(
        &self,
        request: &Request<'_>,
        namespace: Option<&str>,
        pattern: Option<&str>,
        with_system: bool,
    ) -> Result<Vec<TableInfo>> {
        let namespace = namespace.filter(|name| !name.is_empty());
        let mut tables = self.backend.admin.list_tables(&request.call, namespace).await?;
        tables.retain(|table| !table.schema.name().is_system());
        if with_system && namespace.is_none_or(|name| name == TableName::SYSTEM_NAMESPACE) {
            tables.extend(views::descriptions()?);
            tables.sort_by(|one, other| one.schema.name().cmp(other.schema.name()));
        }
        Ok(pattern.map_or(Ok(tables.clone()), |pattern| names::matching(tables, pattern))?)
    }

    async fn existing(&self, request: &Request<'_>, names: &[wire::Table]) -> Result<Vec<TableInfo>> {
        let mut tables = Vec::new();
        for name in names.iter().map(table_from_wire) {
            let name = name?;
            let found = match views::descriptions()?.into_iter().find(|view| *view.schema.name() == name) {
                Some(view) => Ok(view),
                None => self.backend.admin.describe_table(&request.call, &name).await,
            };
            match found {
                Err(error) if error.kind() == ErrorKind::TableNotFound => {}
                found => tables.push(found?),
            }
        }
        Ok(tables)
    }
}

fn add_family(family: &wire::FamilySchema) -> staffa_model::Result<SchemaChange> {
    let settings = Descriptor::from_wire(&family.settings, &family.configuration).family_settings()?;
    Ok(SchemaChange::AddFamily { name: family.name.clone(), settings })
}

fn parse_schema(wanted: &wire::TableSchema) -> staffa_model::Result<TableSchema> {
    let mut schema = TableSchema::new(table_from_wire(&wanted.table.clone().unwrap_or_default())?);
    let mut described = Descriptor::from_wire(&wanted.settings, &wanted.configuration);
    described.values.retain(|pair| *pair != DEFAULT_FILE_TRACKER);
    schema.apply(&SchemaChange::SetTable { settings: described.table_settings()? })?;
    wanted.families.iter().try_for_each(|family| schema.apply(&add_family(family)?))?;
    Ok(schema)
}

fn schema_to_wire(schema: &TableSchema) -> wire::TableSchema {
    let mut described = schema::to_wire(schema);
    if described.settings.iter().all(|setting| setting.key != DEFAULT_FILE_TRACKER.0) {
        described.settings.extend(pairs(vec![DEFAULT_FILE_TRACKER]));
    }
    described
}

fn parse_namespace(wanted: &wire::Namespace) -> staffa_model::Result<Namespace> {
    let text =
        |bytes: &[u8]| str::from_utf8(bytes).map(str::to_owned).map_err(|_| Error::invalid("a property is not UTF-8"));
    let properties = wanted.properties.iter().map(|pair| Ok((text(&pair.key)?, text(&pair.value)?)));
    Namespace::new(&wanted.name, properties.collect::<staffa_model::Result<_>>()?)
}

pub fn namespace_to_wire(namespace: Namespace) -> wire::Namespace {
    let properties = namespace.properties.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    wire::Namespace { name: namespace.name, properties: pairs(properties) }
}
