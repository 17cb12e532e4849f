//! The release `db`, and the writer that runs beside it.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::kubernetes::{Background, Kubernetes, items, output, text, until};

pub const CHART: &str = "charts/staffa";

pub struct Release {
    pub kube: Kubernetes,
    /// What every install is given.
    pub values: String,
}

pub fn condition<'a>(cluster: &'a Value, kind: &str) -> &'a Value {
    items(&cluster["status"]["conditions"]).iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

impl Release {
    pub fn install(&self) -> Result<()> {
        // Open, as HBase's clients and the examples expect. The other releases have the default.
        let open = "--set cluster.security.authentication=false";
        self.kube
            .helm(&format!("install db {CHART} {} {open} --set cluster.journals.replicas=3 --wait", self.values))
            .map(drop)
    }

    pub fn upgrade(&self, values: &str) -> Result<()> {
        self.kube.helm(&format!("upgrade db {CHART} --reset-then-reuse-values --set {values}")).map(drop)
    }

    pub fn cluster(&self) -> Result<Value> {
        self.kube.get("staffacluster/db")
    }

    /// Waits until the latest spec is in force and this many servers serve every region.
    pub fn settle(&self, servers: u64) -> Result<Value> {
        until("the cluster to settle", || {
            let cluster = self.cluster()?;
            let is = |kind: &str, status: &str| {
                let condition = condition(&cluster, kind);
                condition["status"] == status && condition["observedGeneration"] == cluster["metadata"]["generation"]
            };
            let is_settled = is("Ready", "True") && is("Reconciling", "False") && is("Degraded", "False");
            ensure!(is_settled && cluster["status"]["servers"] == servers, "{}", cluster["status"]);
            Ok(cluster)
        })
    }

    /// Those of some components, given with commas between.
    pub fn pods(&self, components: &str) -> Result<Vec<Value>> {
        let pods = self.kube.get("pods --selector app.kubernetes.io/instance=db")?;
        let is_wanted = |pod: &&Value| {
            components.split(',').any(|it| pod["metadata"]["labels"]["app.kubernetes.io/component"] == it)
        };
        Ok(items(&pods["items"]).iter().filter(is_wanted).cloned().collect())
    }

    /// The containers that run now. A restart of any kind gives another.
    pub fn containers(&self, components: &str) -> Result<BTreeSet<String>> {
        let id = |pod: &Value| text(&pod["status"]["containerStatuses"][0]["containerID"]).to_owned();
        // A Pod that has ended stays in the list for a moment.
        Ok(self.pods(components)?.iter().filter(|pod| pod["status"]["phase"] != "Succeeded").map(id).collect())
    }

    pub fn shell(&self, script: &str) -> Result<String> {
        output(&mut self.kube.command("exec --stdin deployment/db-gateway -- staffa shell -n")?, script)
    }

    /// Waits until each of this many servers has about its share of the regions.
    pub fn until_even(&self, servers: usize) -> Result<Vec<usize>> {
        until("regions to be even", || {
            let status = self.shell("status 'simple'")?;
            let counts = status.split("numberOfOnlineRegions=").skip(1);
            let counts: Vec<usize> = counts.filter_map(|rest| rest.split(',').next()?.trim().parse().ok()).collect();
            let (least, most) = counts.iter().min().zip(counts.iter().max()).context("no servers")?;
            // The balancer weighs load and size too.
            ensure!(counts.len() == servers && *least > 0 && most - least <= 2 + most / 4, "{status}");
            Ok(counts)
        })
    }
}

/// The test's end of [`crate::agent::write`].
pub struct Writer(Background);

/// Since the last report.
pub struct Report {
    /// The longest that a write took, in seconds.
    pub pause: f64,
    /// What a client that never tries again was told. The Rust client may see no error at any time.
    pub errors: Vec<Value>,
}

impl Writer {
    pub fn start(kube: &Kubernetes) -> Result<Self> {
        Self::start_as(kube, "writer", "db-gateway:16020", json!([]))
    }

    pub fn start_as(kube: &Kubernetes, pod: &str, address: &str, variables: Value) -> Result<Self> {
        kube.start_tool(pod, json!({"args": ["idle"], "env": variables}), json!({}))?;
        let mut command = kube.command(&format!("exec --stdin {pod} -- staffa-kubernetes write {address}"))?;
        let mut writer = Self(Background(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?));
        writer.report().map(|_| writer)
    }

    pub fn ask(&mut self, question: &str) -> Result<Value> {
        writeln!(self.0.0.stdin.as_mut().context("no input")?, "{question}")?;
        Ok(serde_json::from_str(&self.0.next_line().context("asking the writer")?)?)
    }

    /// Returns once writes are flowing.
    pub fn report(&mut self) -> Result<Report> {
        let answer = self.ask("report")?;
        Ok(Report { pause: answer["pause"].as_f64().context("no pause")?, errors: items(&answer["errors"]).into() })
    }

    /// Checks every acknowledged write, before later ones can hide a loss.
    pub fn verify(&mut self) -> Result<()> {
        ["stop", "verify", "resume"].into_iter().try_for_each(|question| self.ask(question).map(drop))
    }
}
