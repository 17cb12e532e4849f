//! The kinds of Pod in a cluster.

/// In the order in which a change reaches them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Master,
    RegionServer,
    Gateway,
    /// Last, since the cluster serves without them: one whose volume cannot be made holds up no other role.
    Journal,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Master, Self::RegionServer, Self::Gateway, Self::Journal];

    /// As `staffad`, the component label and the ends of objects' names have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::RegionServer => "regionserver",
            Self::Gateway => "gateway",
            Self::Journal => "journal",
        }
    }

    pub fn grpc_port(self) -> u16 {
        match self {
            Self::Master => 16000,
            Self::RegionServer | Self::Gateway => 16020,
            Self::Journal => 16040,
        }
    }

    /// Those of HBase's protocols that do not share gRPC's, by name.
    pub fn hbase_ports(self) -> &'static [(&'static str, u16)] {
        match self {
            Self::Gateway => &[("zookeeper", 2181), ("thrift1", 9090), ("thrift2", 9091), ("rest", 8080)],
            _ => &[],
        }
    }

    pub fn http_port(self) -> u16 {
        self.grpc_port() + 10
    }
}
