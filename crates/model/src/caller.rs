//! Who makes a call.

use std::fmt;
use std::sync::Arc;

use crate::{Error, Result};

const MAX_NAME_BYTES: usize = 255;
const MAX_GROUPS: usize = 64;

/// A user, and the groups that its certificate or token names.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    pub user: String,
    pub groups: Vec<String>,
}

impl Identity {
    /// Refuses a bad name.
    pub fn new(user: impl Into<String>, groups: Vec<String>) -> Result<Self> {
        let user = user.into();
        check_name("user", &user)?;
        groups.iter().try_for_each(|group| check_name("group", group))?;
        if groups.len() > MAX_GROUPS {
            return Err(Error::invalid(format!("a user can be in at most {MAX_GROUPS} groups")));
        }
        Ok(Self { user, groups })
    }

    /// Whether `principal`, a user's name or `@` and a group's, stands for this user.
    pub fn is(&self, principal: &str) -> bool {
        match principal.strip_prefix('@') {
            Some(wanted) => self.groups.iter().any(|group| group == wanted),
            None => principal == self.user,
        }
    }
}

/// Of a user, a group or a token.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    if name.len() > MAX_NAME_BYTES {
        return Err(Error::too_large(&format!("the {what} name"), name.len(), MAX_NAME_BYTES));
    }
    if name.is_empty() || name.starts_with('@') || name.contains(char::is_control) {
        let rule = "cannot be empty, start with '@' or hold a control character";
        return Err(Error::invalid(format!("the {what} name {name:?} {rule}")));
    }
    Ok(())
}

/// The SHA-256 of a token, which is all of it that a server keeps.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TokenDigest(pub [u8; 32]);

impl TryFrom<&[u8]> for TokenDigest {
    type Error = Error;

    fn try_from(bytes: &[u8]) -> Result<Self> {
        let wrong = |_| Error::invalid(format!("a token's SHA-256 is 32 bytes, not {}", bytes.len()));
        bytes.try_into().map(Self).map_err(wrong)
    }
}

impl fmt::Debug for TokenDigest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("TokenDigest(..)")
    }
}

/// What a call's sender has proved. A name that it only claims is never one of these.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Caller {
    #[default]
    Anonymous,
    /// A token that is yet to be looked up. That is done for each call, since it can be revoked.
    Token(TokenDigest),
    User(Arc<Identity>),
    /// One of the cluster's own processes, or whoever has their secret. It may do anything.
    Cluster,
}

/// What a server makes of its caller.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recognition {
    /// None for the cluster itself, and for a stranger where authentication is off.
    pub identity: Option<Identity>,
    /// Whether it needs no grant: it is the cluster, or one of `--superusers`.
    pub is_superuser: bool,
    /// Whether authentication is on. If not, everyone may read and change all data.
    pub is_enforced: bool,
}
