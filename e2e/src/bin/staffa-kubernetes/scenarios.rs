//! The scenarios, in the order in which they run. Each leaves a settled cluster of two region servers and three
//! journal nodes.

use std::collections::BTreeSet;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::Value;
use staffa_e2e::{java, released_tree, repository, staffa_binary, tool};
use tokio::time::Instant;

use crate::kubernetes::{Kubernetes, TOOLS_IMAGE, items, output, text, until};
use crate::release::{CHART, Release, Writer, condition};
use crate::{backup, bad_resources, from_release, monitoring, security};

const STAFFA: &str = "master,regionserver,gateway,journal";

#[derive(Args)]
pub struct Options {
    /// The kubectl context. The test leaves the CRDs there
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    context: String,
    /// The command that loads an image archive into every node, such as "kind load image-archive"
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    load: String,
    /// Values for the chart, as for helm's --set
    #[arg(long, value_name = "KEY=VALUE,...")]
    set: Option<String>,
    /// Keep the namespace
    #[arg(long)]
    keep: bool,
    /// The scenarios to run after the install [default: all]
    #[arg(value_parser = SCENARIOS.map(|(name, _)| name))]
    scenarios: Vec<String>,
}

/// Returns what it has measured.
type Scenario = fn(&Release, &mut Writer) -> Result<String>;

const SCENARIOS: [(&str, Scenario); 18] = [
    ("java", java_outside),
    ("bad-resources", bad_resources::run),
    ("kill-server", kill_server),
    ("kill-master", kill_master),
    ("kill-without-operator", kill_without_operator),
    ("force-delete", force_delete),
    ("scale", scale),
    ("journals", journals),
    ("evict", evict),
    ("upgrade", upgrade),
    ("broken-image", broken_image),
    ("random-deletes", random_deletes),
    ("backup", backup::run),
    ("security", security::run),
    ("monitoring", monitoring::run),
    ("render-again", render_again),
    (from_release::NAME, from_release::run),
    ("reinstall", reinstall),
];

pub fn run(options: &Options) -> Result<()> {
    let needs_release = options.scenarios.is_empty() || options.scenarios.iter().any(|it| it == from_release::NAME);
    load_images(&options.load, needs_release)?;
    let kube =
        Kubernetes { context: options.context.clone(), namespace: format!("staffa-e2e-{:04x}", fastrand::u16(..)) };
    let namespace = kube.namespace.clone();
    kube.kubectl(&format!("create namespace {namespace}"))?;
    kube.kubectl(&format!("label namespace {namespace} pod-security.kubernetes.io/enforce=restricted"))?;
    println!("in namespace {namespace}");

    let release = Release { kube, values: options.set.iter().map(|values| format!("--set {values}")).collect() };
    let outcome = run_all(&release, &options.scenarios);
    if outcome.is_err() {
        eprintln!("{}", release.kube.describe());
    }
    if !options.keep {
        release.kube.kubectl(&format!("delete namespace {namespace} --wait=false"))?;
    }
    outcome
}

fn run_all(release: &Release, chosen: &[String]) -> Result<()> {
    println!("ok install: {}", install(release).context("install")?);
    let mut writer = Writer::start(&release.kube)?;
    for (name, scenario) in
        SCENARIOS.into_iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name))
    {
        let started = Instant::now();
        let measured = scenario(release, &mut writer).context(name)?;
        writer.verify().with_context(|| format!("after {name}"))?;
        println!("ok {name}, in {:.0?}: {measured}", started.elapsed());
    }
    writer.ask("stop")?;
    println!("ok: none of these acknowledged writes was lost: {}", writer.ask("finish")?);
    Ok(())
}

fn load_images(load: &str, needs_release: bool) -> Result<()> {
    const PRODUCT: [&str; 3] = ["staffa", "staffad", "staffa-operator"];
    let program = |name: &str| staffa_binary().map(|staffa| staffa.with_file_name(name));
    let mut images = vec![
        ("staffa:next", PRODUCT.into_iter().map(program).collect::<Result<_>>()?),
        (TOOLS_IMAGE, vec![program("staffa-kubernetes")?, tool("prometheus")?]),
    ];
    if needs_release {
        let programs = released_tree()?.join("target/release");
        images.push((from_release::IMAGE, PRODUCT.map(|name| programs.join(name)).into()));
    }
    let folder = tempfile::tempdir()?;
    let archive = folder.path().join("image.tar");
    let load = |archive| output(Command::new("sh").args(["-c", &format!("{load} \"$0\"")]).arg(archive), "");
    load(repository().join("target/staffa.tar"))?;
    for (name, programs) in images {
        output(Command::new(repository().join("scripts/image")).arg(name).arg(&archive).args(programs), "")?;
        load(archive.clone())?;
    }
    Ok(())
}

fn install(release: &Release) -> Result<String> {
    let (kube, started) = (&release.kube, Instant::now());
    release.install()?;
    kube.kubectl("wait --for condition=Ready staffacluster/db --timeout 3m")?;
    let ready_after = started.elapsed();
    ensure!(kube.helm("test db --logs")?.contains("Wrote and read a row"), "the chart's test did not run");

    let (_forward, address) = kube.forward("service/db-gateway", &[":16020"])?;
    let python = repository().join(".tools/venv/bin/python");
    let tour = output(Command::new(python).env_clear().args(["examples/python/quickstart.py", &address]), "")?;
    ensure!(tour.contains("ada lives in London") && tour.contains("rows: 3"), "{tour}");

    release.shell("create 'spread', 'f', {NUMREGIONS => 12, SPLITALGO => 'HexStringSplit'}")?;
    release.settle(2)?;
    Ok(format!("ready after {ready_after:.0?}\n{}", kube.kubectl("get staffacluster")?.trim_end()))
}

/// HBase's stock client, outside the cluster.
fn java_outside(release: &Release, _: &mut Writer) -> Result<String> {
    let _forward = release.kube.forward("service/db-gateway", &["2181", "16020"])?;
    let printed = output(java("2.6", "Tour")?.arg("127.0.0.1"), "")?;
    ensure!(printed == "ok\n", "{printed}");
    release.settle(2)?;
    Ok("the tour passes through forwarded ports".into())
}

fn name(pod: &Value) -> &str {
    text(&pod["metadata"]["name"])
}

/// Only another container can signal a container's first process, and only if the Pod shares its processes.
fn allow_kills(release: &Release, writer: &mut Writer) -> Result<()> {
    release.upgrade("cluster.podTemplate.spec.shareProcessNamespace=true")?;
    release.settle(2)?;
    release.until_even(2)?;
    writer.report().map(drop)
}

/// Returns the longest pause, once the container has been started again.
fn kill(release: &Release, writer: &mut Writer, pod: &str) -> Result<f64> {
    let status = || anyhow::Ok(release.kube.get(&format!("pod/{pod}"))?["status"]["containerStatuses"][0].take());
    let before = status()?["restartCount"].as_u64();
    release.kube.kubectl(&format!(
        "debug {pod} --profile restricted --image {TOOLS_IMAGE} --image-pull-policy Never -- staffa-kubernetes kill"
    ))?;
    // Asking would take time from the failover on a small node.
    sleep(Duration::from_secs(8));
    until("the restart", || {
        let status = status()?;
        ensure!(status["restartCount"].as_u64() > before && status["ready"] == true, "{status}");
        Ok(())
    })?;
    Ok(writer.report()?.pause)
}

fn kill_server(release: &Release, writer: &mut Writer) -> Result<String> {
    allow_kills(release, writer)?;
    let reports =
        || anyhow::Ok(release.kube.kubectl("logs deployment/db-operator")?.matches("reported the exit").count());
    let earlier_reports = reports()?;
    let (mut pauses, mut regions) = (Vec::new(), Vec::new());
    for round in 0..5 {
        pauses.push(kill(release, writer, &format!("db-regionserver-{}", round % 2))?);
        release.settle(2)?;
        regions.push(release.until_even(2)?);
        writer.report()?;
    }
    ensure!(reports()? == earlier_reports + 5, "the operator reported {} exits", reports()? - earlier_reports);
    pauses.sort_by(f64::total_cmp);
    Ok(format!(
        "median pause {:.2} s, where the target is 2.5, of {pauses:.2?}; regions afterwards {regions:?}",
        pauses[2]
    ))
}

fn kill_master(release: &Release, writer: &mut Writer) -> Result<String> {
    allow_kills(release, writer)?;
    let pause = kill(release, writer, text(&release.cluster()?["status"]["activeMaster"]))?;
    release.settle(2)?;
    Ok(format!("pause {pause:.2} s"))
}

fn kill_without_operator(release: &Release, writer: &mut Writer) -> Result<String> {
    allow_kills(release, writer)?;
    release.kube.kubectl("scale deployment/db-operator --replicas 0")?;
    until("the operator to stop", || release.pods("operator")?.is_empty().then_some(()).context("it runs"))?;
    let pause = kill(release, writer, "db-regionserver-1")?;
    release.until_even(2)?;
    release.kube.kubectl("scale deployment/db-operator --replicas 1")?;
    release.kube.kubectl("rollout status deployment/db-operator")?;
    release.settle(2)?;
    Ok(format!("pause {pause:.2} s"))
}

fn force_delete(release: &Release, writer: &mut Writer) -> Result<String> {
    release.kube.kubectl("delete pods --selector app.kubernetes.io/component=regionserver --force --grace-period 0")?;
    sleep(Duration::from_secs(5));
    release.settle(2)?;
    Ok(format!("pause {:.2} s", writer.report()?.pause))
}

/// Runs something that no client may notice, and returns the longest pause.
fn unnoticed(writer: &mut Writer, change: impl FnOnce() -> Result<()>) -> Result<String> {
    writer.report()?;
    change()?;
    let report = writer.report()?;
    ensure!(report.errors.is_empty(), "a client with no retries saw {:?}", report.errors);
    Ok(format!("no error, pause {:.2} s", report.pause))
}

fn scale(release: &Release, writer: &mut Writer) -> Result<String> {
    let before = release.containers(STAFFA)?;
    unnoticed(writer, || {
        for servers in [4, 2] {
            release.kube.kubectl(&format!("scale staffacluster/db --replicas {servers}"))?;
            release.settle(servers)?;
            release.until_even(servers as usize)?;
        }
        ensure!(release.containers(STAFFA)? == before, "scaling restarted a Pod");
        Ok(())
    })
}

/// Replaces one with its volume, removes them all, and adds them again.
fn journals(release: &Release, writer: &mut Writer) -> Result<String> {
    let until_members = |count: usize| {
        until("the servers' journal members", || {
            let status = release.shell("status 'simple'")?;
            let lists = status.split("journalMembers=[").skip(1).filter_map(|rest| rest.split(']').next());
            let most = lists.map(|members| members.split_whitespace().count()).max().unwrap_or(0);
            ensure!(most == count && !status.contains("fallingBack=true"), "{status}");
            Ok(status.lines().filter(|line| line.starts_with("    disk ")).map(|line| line[..25].to_owned()).collect())
        })
    };
    let others = release.containers("master,regionserver,gateway")?;
    unnoticed(writer, || {
        let disks: BTreeSet<String> = until_members(3)?;
        release.kube.kubectl("delete persistentvolumeclaim journal-db-journal-1 --wait=false")?;
        release.kube.kubectl("delete pod db-journal-1")?;
        let replaced = until("a new disk", || {
            let now = until_members(3)?;
            ensure!(now.len() == 3 && now.intersection(&disks).count() == 2, "{now:?}");
            Ok(now)
        })?;
        for (values, count) in [("cluster.journals=null", 0), ("cluster.journals.replicas=3", 3)] {
            release.upgrade(values)?;
            release.settle(2)?;
            ensure!(release.pods("journal")?.len() == count, "there are not {count} journal nodes");
            until_members(count)?;
        }
        ensure!(until_members(3)? == replaced, "a node did not come back with its disk");
        ensure!(release.containers("master,regionserver,gateway")? == others, "another Pod was restarted");
        Ok(())
    })
}

/// As a node's drain does it.
fn evict(release: &Release, writer: &mut Writer) -> Result<String> {
    let evict = |pod: &str| {
        let path = format!("/api/v1/namespaces/{}/pods/{pod}/eviction", release.kube.namespace);
        let eviction = serde_json::json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        output(&mut release.kube.command(&format!("create --raw {path} --filename -"))?, &eviction.to_string())
    };
    unnoticed(writer, || {
        for pod in release.pods(STAFFA)? {
            until("the budget to allow an eviction", || evict(name(&pod)))?;
        }
        sleep(Duration::from_secs(3));
        release.settle(2).map(drop)
    })
}

fn upgrade(release: &Release, writer: &mut Writer) -> Result<String> {
    let (kube, old) = (&release.kube, text(&release.cluster()?["spec"]["image"]).to_owned());
    let (secret, stores) = (kube.get("secret/db-minio")?["data"].take(), release.containers("etcd,minio")?);
    let restarted_by = |values: &str| {
        let before = release.containers(STAFFA)?;
        release.upgrade(values)?;
        kube.kubectl("rollout status deployment/db-operator")?;
        release.settle(2)?;
        anyhow::Ok(before.difference(&release.containers(STAFFA)?).count())
    };
    let measured = unnoticed(writer, || {
        let digest = || {
            anyhow::Ok(
                kube.get("crd/staffaclusters.staffa.dev")?["metadata"]["annotations"]["staffa.dev/digest"].take(),
            )
        };
        let current = digest()?;
        kube.kubectl("annotate crd/staffaclusters.staffa.dev staffa.dev/digest=older --overwrite")?;
        ensure!(
            restarted_by(&format!("image.tag=next,cluster.image={old}"))? == 0,
            "the operator's upgrade restarted a Pod"
        );
        ensure!(digest()? == current, "the CRD was not upgraded");

        let active = text(&release.cluster()?["status"]["activeMaster"]).to_owned();
        ensure!(restarted_by("cluster.image=staffa:next")? == 9, "a Pod kept the old image");
        let mut pods = release.pods("master,regionserver")?;
        pods.sort_by_key(|pod| text(&pod["metadata"]["creationTimestamp"]).to_owned());
        let order: Vec<_> = pods.iter().map(name).collect();
        ensure!(order[1..] == [&active[..], "db-regionserver-1", "db-regionserver-0"], "the order was {order:?}");

        ensure!(restarted_by("cluster.settings.flushSize=64MiB")? == 2, "not just the region servers were restarted");
        Ok(())
    })?;
    ensure!(
        kube.get("secret/db-minio")?["data"] == secret && release.containers("etcd,minio")? == stores,
        "the stores changed"
    );
    Ok(measured)
}

fn broken_image(release: &Release, writer: &mut Writer) -> Result<String> {
    let (good, before) = (text(&release.cluster()?["spec"]["image"]).to_owned(), release.containers(STAFFA)?);
    unnoticed(writer, || {
        // It has no staffad.
        release.upgrade(&format!("cluster.image={TOOLS_IMAGE}"))?;
        until("the failure to be named", || {
            let degraded = condition(&release.cluster()?, "Degraded").clone();
            ensure!(degraded["status"] == "True" && text(&degraded["message"]).contains("staffad"), "{degraded}");
            Ok(())
        })?;
        sleep(Duration::from_secs(30));
        ensure!(before.difference(&release.containers(STAFFA)?).count() == 1, "the rollout did not stop at one Pod");
        ensure!(condition(&release.cluster()?, "Ready")["status"] == "True", "the cluster is not ready");
        release.upgrade(&format!("cluster.image={good}"))?;
        release.settle(2)?;
        ensure!(before.difference(&release.containers(STAFFA)?).count() == 1, "the correction restarted a healthy Pod");
        Ok(())
    })
}

fn random_deletes(release: &Release, writer: &mut Writer) -> Result<String> {
    let mut deleted = Vec::new();
    for _ in 0..15 {
        let pod = fastrand::choice(release.pods(&format!("{STAFFA},operator,etcd,minio"))?).context("no Pod")?;
        release.kube.kubectl(&format!("delete pod {} --wait=false --ignore-not-found", name(&pod)))?;
        deleted.push(name(&pod).to_owned());
        sleep(Duration::from_secs(20));
    }
    release.settle(2)?;
    let report = writer.report()?;
    Ok(format!(
        "pause {:.2} s, {} errors with no retries; deleted {}",
        report.pause,
        report.errors.len(),
        deleted.join(" ")
    ))
}

/// As Argo CD does at each sync, where a template cannot look at the cluster.
fn render_again(release: &Release, writer: &mut Writer) -> Result<String> {
    let kube = &release.kube;
    let secrets =
        || anyhow::Ok([kube.get("secret/db-minio")?["data"].take(), kube.get("secret/db-etcd")?["data"].take()]);
    let (before, rendered) = (secrets()?, kube.helm(&format!("template db {CHART} {}", release.values))?);
    ensure!(!rendered.contains("kind: Secret"), "a render makes a Secret");
    let hook =
        kube.helm(&format!("template db {CHART} {} --show-only templates/trial-secrets.yaml", release.values))?;
    output(&mut kube.command("apply --filename -")?, &hook)?;
    kube.kubectl("wait --for condition=Complete job/db-secrets --timeout 2m")?;
    output(&mut kube.command("delete --filename -")?, &hook)?;
    ensure!(secrets()? == before, "the trial's credentials changed");
    kube.kubectl("delete pod db-etcd-0 db-regionserver-0")?;
    release.settle(2)?;
    Ok(format!("pause {:.2} s", writer.report()?.pause))
}

fn reinstall(release: &Release, writer: &mut Writer) -> Result<String> {
    let (kube, id) = (&release.kube, release.cluster()?["status"]["clusterId"].take());
    writer.ask("stop")?;
    kube.helm("uninstall db")?;
    until("the Pods to go", || {
        let pods = kube.get("pods --selector app.kubernetes.io/instance=db,app.kubernetes.io/component!=test")?;
        items(&pods["items"]).is_empty().then_some(()).context("some are left")
    })?;
    kube.kubectl("get crd/staffaclusters.staffa.dev")?;
    kube.kubectl("delete persistentvolumeclaim data-db-etcd-0")?;
    let started = Instant::now();
    release.install()?;
    ensure!(release.settle(2)?["status"]["clusterId"] == id, "it is another cluster");
    let ready_after = started.elapsed();
    writer.ask("verify")?;
    writer.ask("resume")?;
    Ok(format!("every row is back after {ready_after:.0?}"))
}
