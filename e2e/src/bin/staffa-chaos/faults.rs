//! What is done to the processes. The seed decides it; how they take it is up to the machine.

use std::fs::{self, File};
use std::io::{self, ErrorKind};

use anyhow::{Context, Result};
use fastrand::Rng;
use staffa_e2e::Signal;

use crate::members::Members;
use crate::network::Namespace;

const FILLER: &str = "filler";

pub struct Fault {
    /// An index of [`Members::all`].
    victim: usize,
    kind: Kind,
}

enum Kind {
    Kill,
    Freeze,
    /// From these members, where one past the last stands for the clients. One way, the victim still hears them.
    Cut {
        from: Vec<usize>,
        both_ways: bool,
    },
    FillDisk,
    /// A kill, after which its journal is gone.
    Wipe,
}

fn namespace(members: &Members, index: usize) -> (&str, &Namespace) {
    members.all.get(index).map_or(("clients", &members.hub), |member| (&member.name, &member.namespace))
}

impl Fault {
    /// One to three, each on another victim.
    pub fn draw(members: &Members, random: &mut Rng) -> Vec<Self> {
        let count = members.all.len();
        // The region servers, which come first, get half of the faults.
        let servers = members.all.iter().filter(|member| member.cache_disk.is_some()).count();
        let mut faults: Vec<Self> = Vec::new();
        for _ in 0..random.usize(1..=3) {
            let victim = if random.bool() { random.usize(..servers) } else { random.usize(servers..count) };
            let others = (0..=count).filter(|&other| other != victim);
            let kind = match random.u8(..if victim < servers { 7 } else { 6 }) {
                0 | 2 if members.all[victim].losable_journal.is_some() => Kind::Wipe,
                0 | 1 => Kind::Kill,
                2 | 3 => Kind::Freeze,
                4 => Kind::Cut { from: others.collect(), both_ways: true },
                5 => Kind::Cut { from: others.filter(|_| random.bool()).collect(), both_ways: random.bool() },
                _ => Kind::FillDisk,
            };
            if faults.iter().all(|fault| fault.victim != victim) {
                faults.push(Self { victim, kind });
            }
        }
        faults
    }

    pub fn freeze_servers(members: &Members) -> Vec<Self> {
        let servers = (0..members.all.len()).filter(|&index| members.all[index].cache_disk.is_some());
        servers.map(|victim| Self { victim, kind: Kind::Freeze }).collect()
    }

    pub fn describe(&self, members: &Members) -> String {
        let victim = namespace(members, self.victim).0;
        match &self.kind {
            Kind::Kill => format!("kill {victim}"),
            Kind::Freeze => format!("freeze {victim}"),
            Kind::Cut { from, .. } if from.len() == members.all.len() => format!("isolate {victim}"),
            Kind::Cut { from, both_ways } => {
                let names: Vec<_> = from.iter().map(|&other| namespace(members, other).0).collect();
                format!("cut {victim} {} {}", if *both_ways { "<->" } else { "->" }, names.join(" "))
            }
            Kind::Wipe => format!("kill {victim} and wipe its disk"),
            Kind::FillDisk => format!("fill the disk of {victim}"),
        }
    }

    /// Begins the fault, or ends it.
    pub async fn set(&self, members: &mut Members, is_on: bool) -> Result<()> {
        let victim = &mut members.all[self.victim];
        match &self.kind {
            Kind::Kill | Kind::Wipe if is_on => {
                victim.process()?.signal(Signal::KILL)?;
                victim.process()?.wait().await.map(drop)
            }
            Kind::Kill => victim.restart().await,
            Kind::Wipe => {
                fs::remove_dir_all(victim.losable_journal.as_ref().context("it has no journal")?)?;
                victim.restart().await
            }
            Kind::Freeze => victim.process()?.signal(if is_on { Signal::STOP } else { Signal::CONT }),
            Kind::Cut { from, both_ways } => {
                let victim = namespace(members, self.victim).1;
                for other in from.iter().map(|&other| namespace(members, other).1) {
                    victim.set_reaches(other, !is_on).await?;
                    if *both_ways {
                        other.set_reaches(victim, !is_on).await?;
                    }
                }
                Ok(())
            }
            Kind::FillDisk => {
                let filler = victim.cache_disk.as_ref().context("it has no disk")?.join(FILLER);
                if !is_on {
                    return Ok(fs::remove_file(filler)?);
                }
                match io::copy(&mut io::repeat(0), &mut File::create(filler)?) {
                    Err(error) if error.kind() != ErrorKind::StorageFull => Err(error.into()),
                    _ => Ok(()),
                }
            }
        }
    }
}
