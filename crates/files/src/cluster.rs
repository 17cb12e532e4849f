//! A running database, with its bucket.

use staffa_bucket::{Bucket, Options};
use staffa_client::AdminClient;
use staffa_env::Env;
use staffa_model::{AdminCommand, ClusterStatus, Error, ErrorKind, Result, SnapshotInfo, SnapshotName};

pub struct Cluster {
    pub id: String,
    /// The bucket's.
    pub url: String,
    pub admin: AdminClient,
    pub bucket: Bucket,
}

impl Cluster {
    /// Without `data`, the bucket is where the server says. One that is not that server's is refused.
    pub async fn open(admin: AdminClient, data: Option<&str>, instance_credentials: bool, env: Env) -> Result<Self> {
        let ClusterStatus { cluster_id: id, data: said, .. } = admin.cluster_status().await?;
        // Listing quotas needs the same right as the last step of a backup or an import, which would otherwise fail with the work done.
        if let Err(error) = admin.list_quotas().await
            && error.kind() == ErrorKind::AccessDenied
        {
            return Err(error);
        }
        let (data, options) = (data.unwrap_or(&said), Options { instance_credentials, ..Options::from_env() });
        let bucket = Bucket::open_beside(data, &options, env).map_err(|error| error.context("--data"))?;
        if staffa_storage::cluster::read_cluster(&bucket).await?.as_ref() != Some(&id) {
            return Err(Error::invalid(format!("the server does not keep its data in {data}; give --data")));
        }
        Ok(Self { id, url: data.into(), admin, bucket })
    }

    pub async fn snapshot(&self, name: &SnapshotName) -> Result<SnapshotInfo> {
        let found = self.admin.list_snapshots().await?.into_iter().find(|snapshot| snapshot.name == *name);
        found.ok_or_else(|| ErrorKind::SnapshotNotFound.error(format!("snapshot {name} does not exist")))
    }

    /// Runs a command whose failure with `already` means that an earlier attempt has done the work.
    pub async fn ensure(&self, command: AdminCommand, already: ErrorKind) -> Result<()> {
        self.admin.execute(command).await.or_else(|error| if error.kind() == already { Ok(()) } else { Err(error) })
    }

    pub async fn forget_snapshot(&self, name: SnapshotName) -> Result<()> {
        self.ensure(AdminCommand::DeleteSnapshot { name }, ErrorKind::SnapshotNotFound).await
    }
}
