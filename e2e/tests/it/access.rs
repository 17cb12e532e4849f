//! Every protocol, crossed with every operation and every kind of caller. The rules are in `e2e/clients/access`.

use std::process::Command;

use anyhow::Result;
use staffa_client::{AdminCommand, Client, Grant, Identity, Mutation, Rights, Scope, TableSchema};
use staffa_e2e::{CLUSTER_SECRET, Layout, Pki, Server, java, python, repository, run, staffa};

const FRONT_ENDS: [(&str, &str); 4] =
    [("--rest", "REST"), ("--thrift1", "Thrift 1"), ("--thrift2", "Thrift 2"), ("--zookeeper", "ZooKeeper")];

struct Callers {
    pki: Pki,
    /// Another authority, which has also issued a certificate to `full`.
    forger: Pki,
}

pub async fn grant(client: &Client, user: &str, scope: Scope, rights: Rights) -> Result<()> {
    Ok(client.admin().execute(AdminCommand::Grant { grant: Grant::new(user, scope, rights)?, replace: false }).await?)
}

impl Callers {
    async fn new() -> Result<Self> {
        let (pki, forger) = tokio::try_join!(Pki::new(), Pki::new())?;
        for (issuer, user) in [(&pki, "nobody"), (&pki, "family"), (&pki, "full"), (&forger, "full")] {
            issuer.issue(user, &[]).await?;
        }
        Ok(Self { pki, forger })
    }

    /// Makes a table for each protocol, and returns the command that tries all but HBase's RPC.
    async fn matrix(
        &self,
        client: &Client,
        (grpc, console): (&str, &str),
        front_end: impl Fn(&str) -> Result<String>,
    ) -> Result<Command> {
        grant(client, "full", Scope::Global, Rights::ALL).await?;
        for name in ["grpc", "console", "rest", "thrift1", "thrift2", "java", "disabled", "disabled_java", "classified"]
        {
            let table = client.table(name.parse()?);
            let mut schema = TableSchema::new(table.name().clone()).with_family("f", &[])?.with_family("g", &[])?;
            let settings = (name == "grpc").then(|| ("HISTORY".into(), "3600".into())).into_iter().collect();
            schema.apply(&staffa_client::SchemaChange::SetTable { settings })?;
            client.admin().create_table(schema).await?;
            table.mutate(Mutation::new("r").put("f", "s", "open").put("g", "s", "classified")).await?;
            if name.starts_with("disabled") {
                client.admin().execute(AdminCommand::DisableTable { table: name.parse()? }).await?;
            }
            if name != "classified" {
                grant(client, "family", Scope::Family(name.parse()?, "f".into()), Rights::READ | Rights::WRITE).await?;
            }
        }
        let token = client.admin().create_token("family", Identity::new("family", Vec::new())?).await?;
        let mut command = python()?;
        command.current_dir(repository()).env("PYTHONPATH", "examples/python:e2e/clients/thrift");
        command.args(["e2e/clients/access/matrix.py", "--grpc", grpc, "--console", console, "--token", token.reveal()]);
        command.args(["--pki", &self.pki.file(""), "--forged", &self.forger.file("full.pem")]);
        for (flag, name) in FRONT_ENDS {
            command.args([flag, &front_end(name)?]);
        }
        Ok(command)
    }

    async fn try_all(&self, mut matrix: Command, rpc: &str) -> Result<()> {
        let mut in_java = java("2.6", "Access")?;
        in_java.args([rpc, &self.pki.file(""), &self.forger.file("full.pem")]).envs(self.pki.java_variables(None));
        // Every Java caller claims to be this user.
        in_java.env("HADOOP_USER_NAME", "full");
        let outputs = [run(&mut matrix, "").await?, run(&mut in_java, "").await?];
        let printed = outputs.map(|output| if output.stdout.is_empty() { output.stderr } else { output.stdout });
        assert!(printed.iter().all(|printed| printed.ends_with(" outcomes, 0 wrong\n")), "{}", printed.concat());
        println!("{}", printed.concat());
        Ok(())
    }
}

#[tokio::test]
async fn every_outcome_is_right_on_a_standalone_server() -> Result<()> {
    let callers = Callers::new().await?;
    let server = Server::builder().secured(&callers.pki).args(["--console=manage"]).start().await?;
    let (client, addresses) = (server.client().await?, (server.address(), server.http_address()));
    callers.try_all(callers.matrix(&client, addresses, |name| server.front_end(name)).await?, server.address()).await
}

/// With TLS to etcd and to the bucket too. Java goes straight to the region servers and the master.
#[tokio::test]
async fn every_outcome_is_right_on_a_cluster() -> Result<()> {
    let callers = Callers::new().await?;
    let (master_flags, gateway_flags) = (vec!["--console=manage"], vec!["--hbase-direct"]);
    let pki = Some(callers.pki.clone());
    let mut cluster =
        Layout { masters: 1, servers: 2, master_flags, gateway_flags, pki, ..Layout::default() }.start().await?;
    let (client, address) = (cluster.client().await?, cluster.gateway()?.to_owned());
    let console = cluster.node(&client.admin().cluster_status().await?.master)?.http_address().to_owned();
    let gateway = cluster.node(&address)?;
    let matrix = callers.matrix(&client, (&address, &console), |name| gateway.front_end(name)).await?;
    callers.try_all(matrix, &address).await
}

#[tokio::test]
async fn the_matrix_notices_a_right_too_many_and_a_method_with_no_rule() -> Result<()> {
    let callers = Callers::new().await?;
    let server = Server::builder().secured(&callers.pki).start().await?;
    let (client, addresses) = (server.client().await?, (server.address(), server.http_address()));
    let mut matrix = callers.matrix(&client, addresses, |name| server.front_end(name)).await?;
    grant(&client, "family", Scope::Family("grpc".parse()?, "g".into()), Rights::READ).await?;
    let printed = run(matrix.args(["--forget", "AdminService/FlushTable"]), "").await?.stdout;
    for complaint in ["AdminService/FlushTable has no rule", "Get on b'g' by family", "Get of a row on b'f' by family"]
    {
        assert!(printed.contains(complaint), "{printed}");
    }
    Ok(())
}

#[tokio::test]
async fn the_shell_grants_and_revokes_and_the_audit_log_has_it_all_but_no_secret() -> Result<()> {
    let pki = Pki::new().await?;
    pki.issue("ada", &["admins"]).await?;
    let server = Server::builder().secured(&pki).args(["--superusers=@admins", "--log=debug"]).start().await?;
    let shell = async |credential: &[&str], script: &str| {
        let mut command = server.command("shell")?;
        let output = run(command.args(["--tls-ca", &pki.authority()]).args(credential), script).await?;
        anyhow::Ok(output.stdout + &output.stderr)
    };
    let ada = ["--client-cert", &pki.certificate("ada"), "--client-key", &pki.key("ada")];
    let script = "whoami\ncreate 't', 'f', 'g'\nput 't', 'r', 'f:q', 'open'\nput 't', 'r', 'g:q', 'hidden'\n\
                  grant 'app', 'R', 't', 'f'\nuser_permission 't'\ncreate_token 'app'\n\
                  set_quota TYPE => THROTTLE, USER => 'app', LIMIT => '100req/sec'\nlist_quotas";
    let printed = shell(&ada, script).await?;
    for words in ["ada", "groups: admins", "default,t,f,: [Permission: actions=READ]", "100req/sec"] {
        assert!(printed.contains(words), "{printed}");
    }
    let token = printed.lines().find(|line| line.starts_with("staffa_")).expect("a token");
    let read = shell(&["--token", token], "get 't', 'r'\nput 't', 'r', 'f:q', 'v'").await?;
    assert!(read.contains("open") && !read.contains("hidden") && read.contains("needs WRITE on"), "{read}");
    let mut export = staffa()?;
    export.args(["export", "t", "-", "--format=csv", "--connect", server.address(), "--tls-ca", &pki.authority()]);
    let exported = run(export.env("STAFFA_TOKEN", token), "").await?.success()?;
    assert!(exported.contains("open") && !exported.contains("hidden"), "{exported}");

    let app = Client::builder().tls(pki.client(None)?).token(token.into()).connect(server.address()).await?;
    let count = async || app.table("t".parse()?).count(staffa_client::Scan::all()).await.map_err(anyhow::Error::from);
    assert_eq!(count().await?, 1);
    assert!(shell(&ada, "revoke 'ap', 't', 'f'").await?.contains("ap had no grant on family 'f' of table t"));
    shell(&ada, "revoke 'app', 't', 'f'").await?;
    assert!(count().await.unwrap_err().to_string().contains("needs READ on"));
    shell(&ada, "revoke_token 'app'").await?;
    assert!(count().await.unwrap_err().to_string().contains("has been revoked"));

    let log = server.log()?;
    for entry in [r#"allowed user="ada" from=127.0.0.1 operation="grant""#, r#"denied user="app""#] {
        assert!(log.contains(entry), "{entry}");
    }
    assert!(!log.contains(token) && !log.contains(CLUSTER_SECRET) && !log.contains("PRIVATE KEY"));
    Ok(())
}
