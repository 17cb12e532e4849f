//! Grants and quotas.

use std::time::Duration;

use bytes::Bytes;
use staffa_api::AdminExt;
use staffa_hbase::exception::unsupported;
use staffa_hbase::{names, wire};
use staffa_model::{AdminCommand, Error, ErrorKind, Grant, Measure, QuotaSubject, Rate, Result, Rights, Scope};

use crate::{Answer, HbaseRpc, Request};

/// Simple authentication, and authorization. Grants can be made before authentication is on.
const CAPABILITIES: [i32; 2] = [0, 2];
const WHOLE_CLUSTER: i32 = 1;
/// HBase's number for each unit, and its length.
pub const TIME_UNITS_MS: [(i32, u64); 5] = [(3, 1), (4, 1000), (5, 60_000), (6, 3_600_000), (7, 86_400_000)];

impl HbaseRpc {
    /// None for a method of another kind.
    pub(super) async fn access(&self, method: &str, request: &Request<'_>) -> crate::Result<Option<Answer>> {
        let (admin, call) = (&self.backend.admin, &request.call);
        let commands = match method {
            "getSecurityCapabilities" => return Ok(Some(wire::Numbers { numbers: CAPABILITIES.into() }.into())),
            "GetUserPermissions" => return Ok(Some(self.grants(request).await?.into())),
            "HasUserPermissions" => return Ok(Some(self.has_rights(request).await?.into())),
            "Grant" | "Revoke" => {
                let wanted: wire::GrantCall = request.decode()?;
                let (scope, rights) = parse_right(&wanted.grant.right)?;
                let grant = Grant::new(text(&wanted.grant.principal)?, scope, rights)?;
                vec![if method == "Grant" {
                    AdminCommand::Grant { grant, replace: !wanted.adds() }
                } else {
                    AdminCommand::Revoke(grant)
                }]
            }
            "SetQuota" => quota_commands(request.decode()?)?,
            _ => return Ok(None),
        };
        for command in &commands {
            admin.execute(call, command, None).await?;
        }
        Ok(Some(().into()))
    }

    /// Those on that very scope and, for a table, on its families.
    async fn grants(&self, request: &Request<'_>) -> crate::Result<wire::Grants> {
        let wanted: wire::GrantsCall = request.decode()?;
        let scope = scope(wanted.namespace.as_ref(), wanted.table.as_ref(), wanted.family.clone(), wanted.qualifier())?;
        let is_wanted = |grant: &Grant| {
            let is_on_it = grant.scope == scope || (scope.table().is_some() && scope.covers(&grant.scope));
            is_on_it && (wanted.principal().is_empty() || wanted.principal() == grant.principal.as_bytes())
        };
        let grants = self.backend.admin.list_grants(&request.call).await?;
        Ok(wire::Grants { grants: grants.into_iter().filter(is_wanted).map(grant_to_wire).collect() })
    }

    async fn has_rights(&self, request: &Request<'_>) -> crate::Result<wire::Verdicts> {
        let (wanted, admin): (wire::HasRightsCall, _) = (request.decode()?, &self.backend.admin);
        let (me, grants) = (admin.who_am_i(&request.call).await?, admin.list_grants(&request.call).await?);
        if me.is_enforced
            && wanted.user.is_some()
            && me.identity.as_ref().is_none_or(|it| it.user.as_bytes() != wanted.user())
        {
            let problem =
                "only a caller's own groups are known, so it can ask only about itself; use getUserPermissions";
            return Err(ErrorKind::Unsupported.error(problem).into());
        }
        let has = |right| {
            let (scope, rights) = parse_right(right)?;
            let applies =
                |grant: &&Grant| grant.scope.covers(&scope) && me.identity.iter().any(|it| it.is(&grant.principal));
            let held = grants.iter().filter(applies).fold(Rights::NONE, |held, grant| held | grant.rights);
            Ok(me.is_superuser || !me.is_enforced || held.has_all(rights))
        };
        Ok(wire::Verdicts { flags: wanted.rights.iter().map(has).collect::<Result<_>>()? })
    }
}

fn text(bytes: &Bytes) -> Result<String> {
    String::from_utf8(bytes.to_vec()).map_err(|_| Error::invalid("a name is not UTF-8"))
}

fn scope(
    namespace: Option<&Bytes>,
    table: Option<&wire::Table>,
    family: Option<Bytes>,
    qualifier: &[u8],
) -> Result<Scope> {
    if !qualifier.is_empty() {
        return Err(unsupported("rights on single columns; grant them on a family"));
    }
    let namespace = namespace.filter(|name| !name.is_empty()).map(text).transpose()?;
    Scope::of(namespace, table.map(names::table_from_wire).transpose()?, family.filter(|name| !name.is_empty()))
}

fn parse_right(right: &wire::Right) -> Result<(Scope, Rights)> {
    let (scope, numbers) = match right {
        wire::Right { kind: 1, global: Some(it), .. } => (Scope::Global, &it.rights),
        wire::Right { kind: 2, namespace: Some(it), .. } if !it.namespace().is_empty() => {
            (scope(it.namespace.as_ref(), None, None, b"")?, &it.rights)
        }
        wire::Right { kind: 3, table: Some(it), .. } if it.table.is_some() => {
            (scope(None, it.table.as_ref(), it.family.clone(), it.qualifier())?, &it.rights)
        }
        _ => return Err(Error::invalid("the permission does not say what it is on")),
    };
    let add = |rights: Rights, &number: &i32| Some(rights | Rights::EACH.get(usize::try_from(number).ok()?)?.0);
    Ok((scope, numbers.iter().try_fold(Rights::NONE, add).ok_or_else(|| unsupported("that kind of right"))?))
}

fn grant_to_wire(Grant { principal, scope, rights: held, .. }: Grant) -> wire::Grant {
    let rights =
        (0..).zip(Rights::EACH).filter(|(_, (right, _))| held.has_all(*right)).map(|(number, _)| number).collect();
    let mut right = wire::Right::default();
    match &scope {
        Scope::Global => (right.kind, right.global) = (1, Some(wire::GlobalRight { rights })),
        Scope::Namespace(name) => {
            (right.kind, right.namespace) =
                (2, Some(wire::NamespaceRight { namespace: Some(name.clone().into()), rights }));
        }
        Scope::Table(table) | Scope::Family(table, _) => {
            let (table, family) = (Some(names::table_to_wire(table)), scope.family().cloned());
            (right.kind, right.table) = (3, Some(wire::TableRight { table, family, qualifier: None, rights }));
        }
    }
    wire::Grant { principal: principal.into(), right }
}

fn quota_commands(wanted: wire::QuotaCall) -> Result<Vec<AdminCommand>> {
    let refusal =
        || unsupported("that quota; it has a rate of requests or bytes, on each server, for a user or a table");
    let is_of_other_kind = wanted.space.is_some() || wanted.bypass.is_some() || wanted.server.is_some();
    if is_of_other_kind || wanted.group.is_some() || wanted.namespace.is_some() {
        return Err(refusal());
    }
    let table = wanted.table.as_ref().map(names::table_from_wire).transpose()?;
    let (subject, throttle) =
        (QuotaSubject::of(wanted.user, table).map_err(|_| refusal())?, wanted.throttle.unwrap_or_default());
    let measures: &[Measure] = match throttle.kind {
        Some(1) => &[Measure::Requests],
        Some(2) => &[Measure::Bytes],
        None if throttle.rate.is_none() => &[Measure::Requests, Measure::Bytes],
        _ => return Err(refusal()),
    };
    let rate = |given: wire::ThrottleRate| {
        let period_ms = TIME_UNITS_MS.into_iter().find(|it| it.0 == given.unit);
        let period_ms = period_ms.filter(|_| given.scope != Some(WHOLE_CLUSTER)).ok_or_else(refusal)?.1;
        Rate::new(given.amount(), Duration::from_millis(period_ms))
    };
    let rate = throttle.rate.map(rate).transpose()?;
    Ok(measures.iter().map(|&measure| AdminCommand::SetQuota { subject: subject.clone(), measure, rate }).collect())
}
