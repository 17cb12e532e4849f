//! The processes under test.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use staffa_e2e::{Etcd, Minio, Node, Process, run, staffa};

use crate::network::Namespace;

const ROLES: [(&str, usize); 4] = [("regionserver", 3), ("journal", 3), ("master", 2), ("gateway", 2)];
/// Small, so that flushes, compactions and reads from the bucket are frequent.
const SERVER_FLAGS: [&str; 3] = ["--memory=96MiB", "--flush-size=2MiB", "--cache-size=256MiB"];
const CACHE_DISK: &str = "size=288m";

enum Program {
    Etcd(Etcd),
    Bucket(Minio),
    Staffad(Node),
}

pub struct Member {
    pub name: String,
    pub namespace: Namespace,
    /// A small file system of its own.
    pub cache_disk: Option<PathBuf>,
    /// The directory of the one journal node that may lose it. Losing two can rightly leave regions waiting.
    pub losable_journal: Option<PathBuf>,
    program: Program,
}

impl Member {
    pub fn process(&mut self) -> Result<&mut Process> {
        match &mut self.program {
            Program::Etcd(etcd) => etcd.process(),
            Program::Bucket(minio) => minio.process(),
            Program::Staffad(node) => Ok(node.process()),
        }
    }

    pub async fn restart(&mut self) -> Result<()> {
        match &mut self.program {
            Program::Etcd(etcd) => etcd.restart().await,
            Program::Bucket(minio) => minio.restart().await,
            Program::Staffad(node) => node.restart().await,
        }
    }
}

pub struct Members {
    pub all: Vec<Member>,
    pub hub: Namespace,
    verify: Command,
}

impl Members {
    /// Staffa's logs go to `folder`.
    pub async fn start(folder: &Path) -> Result<Self> {
        let (hub, etcd_namespace, bucket_namespace) =
            (Namespace::hub().await?, Namespace::join(2).await?, Namespace::join(3).await?);
        let (etcd, minio) =
            tokio::try_join!(Etcd::at(etcd_namespace.host.clone()), Minio::at(bucket_namespace.host.clone()))?;
        let (data, mut all) = (format!("--data={}", minio.url("data")), Vec::new());
        for (role, number) in ROLES.into_iter().flat_map(|(role, count)| (1..=count).map(move |it| (role, it))) {
            let (name, namespace) = (format!("{role}-{number}"), Namespace::join(10 + all.len() as u8).await?);
            let mut flags = vec![role.to_owned(), format!("--etcd={}", etcd.url()), "--allow-anonymous".into()];
            flags.extend((role != "gateway").then(|| data.clone()));
            let cache_disk = (role == "regionserver").then(|| folder.join(format!("{name}.disk")));
            if let Some(disk) = &cache_disk {
                let mount = ["--mkdir", "-t", "tmpfs", "-o", CACHE_DISK, "cache"];
                run(Command::new("mount").args(mount).arg(disk), "").await?.success()?;
                flags.extend(SERVER_FLAGS.map(Into::into));
                flags.push(format!("--cache-dir={}/cache", disk.display()));
            }
            let journal = (role == "journal").then(|| folder.join(format!("{name}.disk")));
            flags.extend(journal.iter().flat_map(|disk| [format!("--dir={}", disk.display()), "--size=32MiB".into()]));
            let losable_journal = journal.filter(|_| number == 1);
            let node = Node::start(name.clone(), namespace.host.clone(), folder, flags, minio.environment()).await?;
            all.push(Member { name, namespace, cache_disk, losable_journal, program: Program::Staffad(node) });
        }
        let mut verify = staffa()?;
        verify.args(["verify", &data]).envs(minio.environment());
        all.push(Member {
            name: "etcd".into(),
            namespace: etcd_namespace,
            cache_disk: None,
            losable_journal: None,
            program: Program::Etcd(etcd),
        });
        all.push(Member {
            name: "bucket".into(),
            namespace: bucket_namespace,
            cache_disk: None,
            losable_journal: None,
            program: Program::Bucket(minio),
        });
        Ok(Self { all, hub, verify })
    }

    pub fn gateways(&self) -> impl Iterator<Item = &str> {
        self.all.iter().filter_map(|member| match &member.program {
            Program::Staffad(node) if member.name.starts_with("gateway") => Some(node.address()),
            _ => None,
        })
    }

    /// No fault may make a process end by itself.
    pub fn check_all_run(&mut self) -> Result<()> {
        for member in &mut self.all {
            if let Some(status) = member.process()?.exit_status()? {
                bail!("{} ended by itself, with {status}", member.name);
            }
        }
        Ok(())
    }

    pub async fn verify_bucket(&mut self) -> Result<()> {
        run(&mut self.verify, "").await?.success().map(drop).context("staffa verify")
    }
}
