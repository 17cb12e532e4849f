//! The one place where a call is allowed or refused.
//!
//! A protocol only finds out who is calling. All that it can reach is wrapped in a [`Guard`], which puts each call to the
//! process's [`Authorizer`]. A gateway passes its caller on, so the region server or the master judges the call again.

mod audit;
mod catalog;
mod commands;
mod guarded_admin;
mod guarded_tables;
mod meter;
mod permissions;
mod policies;
mod rules;

use std::sync::Arc;
use std::time::Duration;

use staffa_api::{Call, Tables};
use staffa_model::{AdminCommand, Caller, Error, ErrorKind, Identity, Recognition, Result, Rights, Scope, TableName};
use tokio::time::Instant;

pub use audit::TARGET as AUDIT_TARGET;

use self::audit::Audit;
use self::permissions::EffectivePermissions;
use self::policies::Policies;
use self::rules::Rules;

/// How long a refusal waits to learn whether a grant or a token has only just been made.
const SECOND_LOOK_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// Whether callers need an identity and grants.
    pub authentication: bool,
    /// Whether there is a secret by which the cluster's own calls can be told from others'.
    pub has_cluster_secret: bool,
    /// Users, and groups after `@`, who need no grant.
    pub superusers: Vec<String>,
}

impl Config {
    fn is_superuser(&self, identity: &Identity) -> bool {
        self.superusers.iter().any(|principal| identity.is(principal))
    }
}

pub struct Authorizer {
    config: Config,
    policies: Arc<Policies>,
    audit: Audit,
}

/// A service that only allowed calls reach.
pub struct Guard<T: ?Sized> {
    authorizer: Arc<Authorizer>,
    service: Arc<T>,
}

/// A call that has been allowed.
struct Admitted {
    /// What to send on.
    call: Call,
    /// None if the call is not this process's to charge.
    charged_by: Option<Arc<Rules>>,
    identity: Option<Arc<Identity>>,
}

impl Authorizer {
    pub fn new(config: Config) -> Arc<Self> {
        Arc::new(Self { config, policies: Arc::default(), audit: Audit::default() })
    }

    /// Says how to reach meta. Until then, no token or grant is known.
    pub fn read_policy_from(&self, catalog: Arc<dyn Tables>) {
        self.policies.read_from(catalog);
    }

    pub fn guard<T: ?Sized>(self: &Arc<Self>, service: Arc<T>) -> Arc<Guard<T>> {
        Arc::new(Guard { authorizer: self.clone(), service })
    }

    pub fn is_enforcing(&self) -> bool {
        self.config.authentication
    }

    /// Fails for a caller who may do nothing.
    pub async fn recognize(&self, call: &Call) -> Result<Recognition> {
        let recognition = |permissions: &EffectivePermissions<'_>| {
            let mut recognition = Recognition::default();
            recognition.identity = permissions.identity().map(|identity| Identity::clone(identity));
            (recognition.is_superuser, recognition.is_enforced) = (permissions.is_superuser(), self.is_enforcing());
            Ok(recognition)
        };
        // A certificate that the last copy of the policy accepts needs no meta. Its calls are judged again.
        let rules = self.policies.last();
        match EffectivePermissions::of(call, &rules, &self.config) {
            Ok(permissions) if !matches!(call.caller, Caller::Token(_)) => recognition(&permissions),
            _ => Ok(self.admit(call, "connect", recognition).await?.1),
        }
    }

    /// As [`Self::recognize`], but while meta is away it goes by the policy that it last read. Metrics are needed most then.
    pub async fn recognize_even_in_outage(&self, call: &Call) -> Result<()> {
        match self.admit(&call.cut_to(SECOND_LOOK_TIME), "connect", |_| Ok(())).await {
            Err(error) if !is_refusal(&error) => {
                EffectivePermissions::of(call, &self.policies.last(), &self.config).map(drop).map_err(|_| error)
            }
            recognized => recognized.map(drop),
        }
    }

    /// Whether the caller may see a table's load and size, by the policy as it was last read.
    pub fn shows_figures(&self, call: &Call, table: Option<TableName>) -> bool {
        self.offers(call, Rights::READ | Rights::ADMIN, &table.map_or(Scope::Global, Scope::Table))
    }

    /// Whether the caller has any of these rights, by the policy as it was last read. It is for choosing what to show.
    pub fn offers(&self, call: &Call, any_of: Rights, scope: &Scope) -> bool {
        self.by_last_policy(call, |permissions| permissions.rights_on(scope).has_any(any_of))
    }

    /// As [`Self::offers`], for a command.
    pub fn offers_command(&self, call: &Call, command: &AdminCommand) -> bool {
        self.by_last_policy(call, |permissions| commands::rule_for(command).check(permissions).is_ok())
    }

    /// The caller's name, by the policy as it was last read.
    pub fn user_of(&self, call: &Call) -> Option<String> {
        self.by_last_policy(call, |permissions| Some(permissions.identity()?.user.clone()))
    }

    fn by_last_policy<T: Default>(&self, call: &Call, ask: impl FnOnce(&EffectivePermissions<'_>) -> T) -> T {
        let rules = self.policies.last();
        EffectivePermissions::of(call, &rules, &self.config).map(|permissions| ask(&permissions)).unwrap_or_default()
    }

    /// For what no service has a method for, such as a page of the console.
    pub async fn require(&self, call: &Call, operation: &str, any_of: Rights, scope: &Scope) -> Result<()> {
        self.admit(call, operation, |permissions| permissions.require(any_of, scope)).await.map(drop)
    }

    /// As [`Self::require`], for choosing what to offer, so a "no" is not audited.
    pub async fn allows(&self, call: &Call, any_of: Rights, scope: &Scope) -> Result<bool> {
        Ok(self.admit(call, "look", |permissions| Ok(permissions.require(any_of, scope).is_ok())).await?.1)
    }

    /// Whether the command would be let through.
    pub async fn check_command(&self, call: &Call, command: &AdminCommand) -> Result<()> {
        let rule = commands::rule_for(command);
        self.admit(call, rule.operation, |permissions| rule.check(permissions)).await.map(drop)
    }

    /// Audits a call that its port has turned away.
    pub fn note_refusal(&self, call: &Call, operation: &str, refusal: &Error) {
        self.audit.denied(call, None, operation, refusal);
    }

    async fn admit<T>(
        &self,
        call: &Call,
        operation: &str,
        judge: impl Fn(&EffectivePermissions<'_>) -> Result<T>,
    ) -> Result<(Admitted, T)> {
        // The policy is read by the cluster's own calls, which must not ask for it in their turn.
        let (mut rules, is_fresh) =
            if call.caller == Caller::Cluster { (self.policies.last(), true) } else { self.policies.held() };
        let depends_on_policy = permissions::is_enforced(call, &self.config)
            && match &call.caller {
                // So that a superuser can look into an outage of meta.
                Caller::User(identity) => !self.config.is_superuser(identity),
                Caller::Token(_) => true,
                Caller::Anonymous | Caller::Cluster => false,
            };
        if depends_on_policy && !is_fresh {
            rules = Box::pin(self.policies.fresh(call)).await?;
        } else if !is_fresh && self.config.authentication && matches!(call.caller, Caller::User(_)) {
            // A superuser may have been disabled, but waits only a moment to learn that.
            rules = Box::pin(self.policies.fresh(&call.cut_to(SECOND_LOOK_TIME))).await.unwrap_or(rules);
        }
        let attempt = |rules: &Arc<Rules>| {
            let permissions = EffectivePermissions::of(call, rules, &self.config)?;
            judge(&permissions).map(|verdict| (permissions.into_admitted(call, rules), verdict))
        };
        let mut verdict = attempt(&rules);
        if verdict.is_err()
            && depends_on_policy
            && let Ok(newest) = Box::pin(self.policies.as_of(Instant::now(), &call.cut_to(SECOND_LOOK_TIME))).await
        {
            rules = newest;
            verdict = attempt(&rules);
        }
        verdict.inspect_err(|refusal| {
            let permissions = EffectivePermissions::of(call, &rules, &self.config).ok();
            self.audit.denied(call, permissions.as_ref().and_then(EffectivePermissions::identity), operation, refusal);
        })
    }
}

fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unauthenticated | ErrorKind::AccessDenied)
}
