//! The three kinds of Pod in a cluster.

/// In the order in which a change reaches them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Master,
    RegionServer,
    Gateway,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Master, Self::RegionServer, Self::Gateway];

    /// As `staffad`, the component label and the ends of objects' names have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::RegionServer => "regionserver",
            Self::Gateway => "gateway",
        }
    }

    pub fn grpc_port(self) -> u16 {
        if self == Self::Master { 16000 } else { 16020 }
    }

    /// Those of HBase's protocols that do not share gRPC's, by name.
    pub fn hbase_ports(self) -> &'static [(&'static str, u16)] {
        match self {
            Self::Gateway => &[("zookeeper", 2181), ("thrift1", 9090), ("thrift2", 9091), ("rest", 8080)],
            _ => &[],
        }
    }

    pub fn http_port(self) -> u16 {
        if self == Self::Master { 16010 } else { 16030 }
    }
}
