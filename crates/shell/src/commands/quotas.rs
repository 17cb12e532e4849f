//! Quotas.

use std::time::Duration;

use staffa_model::{AdminCommand, Measure, Quota, QuotaSubject, Rate};

use super::{Command, Offer};
use crate::arguments::Arguments;
use crate::failure::{Failure, Result};
use crate::session::Session;

const PERIODS: [(&str, u64); 4] = [("sec", 1), ("min", 60), ("hour", 3600), ("day", 86_400)];
/// Each is 1,024 of the one before.
const SIZES: [&str; 6] = ["B", "K", "M", "G", "T", "P"];

pub(super) const COMMANDS: &[Command] = &[
    Command::new(
        "set_quota",
        set,
        "Limits how fast each process that clients call serves a USER or a TABLE: in req, B, K, M, G, T or P, by sec, min, hour or day.
  set_quota TYPE => THROTTLE, USER => 'billing', LIMIT => '1000req/sec'
  set_quota TYPE => THROTTLE, TABLE => 'users', LIMIT => '10M/sec'
  set_quota TYPE => THROTTLE, USER => 'billing', LIMIT => NONE",
    )
    .with_options(&["TYPE USER TABLE LIMIT"])
    .offering(Offer::Tables, Offer::Tables),
    Command::new("list_quotas", list, "Lists the quotas.\n  list_quotas"),
];

fn set(session: &mut Session, arguments: Arguments) -> Result {
    let mut options = arguments.options()?;
    if options.take::<String>("TYPE")?.as_deref() != Some("THROTTLE") {
        return Err(Failure::usage("Staffa's quotas are of TYPE => THROTTLE"));
    }
    let subject = QuotaSubject::of(options.take("USER")?, options.take("TABLE")?)?;
    let limits = match options.take::<String>("LIMIT")?.as_deref() {
        Some("NONE") => vec![(Measure::Requests, None), (Measure::Bytes, None)],
        limit => {
            let (measure, amount, period) = limit
                .and_then(parse_limit)
                .ok_or_else(|| Failure::usage("give a LIMIT such as '10req/sec', '5M/min' or NONE"))?;
            vec![(measure, Some(Rate::new(amount, period)?))]
        }
    };
    let set = |(measure, rate)| session.execute(AdminCommand::SetQuota { subject: subject.clone(), measure, rate });
    limits.into_iter().try_for_each(set)
}

fn parse_limit(text: &str) -> Option<(Measure, u64, Duration)> {
    let (amount, period) = text.split_once('/')?;
    let (_, seconds) = PERIODS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(period.trim()))?;
    let (number, unit) = amount.split_at(amount.find(|letter: char| letter.is_ascii_alphabetic())?);
    let (number, period) = (number.trim().parse::<u64>().ok()?, Duration::from_secs(seconds));
    if unit.trim().eq_ignore_ascii_case("req") {
        return Some((Measure::Requests, number, period));
    }
    let power = SIZES.iter().position(|size| size.eq_ignore_ascii_case(unit.trim()))?;
    Some((Measure::Bytes, number.checked_mul(1 << (10 * power))?, period))
}

fn show_limit(Quota { measure, rate, .. }: &Quota) -> String {
    let period = PERIODS.into_iter().find(|(_, seconds)| Duration::from_secs(*seconds) == rate.period());
    let period = period.map_or_else(|| format!("{:?}", rate.period()), |(name, _)| name.into());
    let power = (rate.amount().trailing_zeros() as usize / 10).min(SIZES.len() - 1);
    match measure {
        Measure::Requests => format!("THROTTLE_TYPE => REQUEST_NUMBER, LIMIT => {}req/{period}", rate.amount()),
        Measure::Bytes => {
            format!(
                "THROTTLE_TYPE => REQUEST_SIZE, LIMIT => {}{}/{period}",
                rate.amount() >> (10 * power),
                SIZES[power]
            )
        }
    }
}

fn list(session: &mut Session, arguments: Arguments) -> Result {
    arguments.end()?;
    let quotas = session.ask(async |admin| admin.list_quotas().await)?;
    session.out.heading("OWNER", "QUOTAS")?;
    for quota in &quotas {
        let owner = match quota.subject.table() {
            Some(table) => format!("TABLE => {table}"),
            None => format!("USER => {}", quota.subject.user().unwrap_or_default()),
        };
        session.out.entry(&owner, &format!("TYPE => THROTTLE, {}, SCOPE => MACHINE", show_limit(quota)))?;
    }
    session.out.row_count(quotas.len())
}
