//! Making one server another's replica.

use super::{Fields, Launch, Server, wait_until};

impl Launch {
    /// Returns once it has all that `primary` has.
    pub fn following(self, primary: &Server) -> Server {
        let replica = self.flags(&format!("--replicaof 127.0.0.1 {}", primary.port)).start();
        replica.catch_up_with(primary);
        replica
    }

    /// Redis otherwise waits for more replicas before it sends a snapshot.
    pub fn eager(self) -> Self {
        self.flags("--repl-diskless-sync-delay 0")
    }
}

impl Server {
    pub fn replication(&self) -> Fields {
        self.connect().info("replication")
    }

    #[track_caller]
    pub fn wait_for_field(&self, name: &str, value: &str) {
        wait_until(&format!("{name} is {value}"), || {
            let fields = self.replication();
            fields.has(name) && &fields[name] == value
        });
    }

    #[track_caller]
    pub fn follow(&self, primary: &Server) {
        self.connect().ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
        self.catch_up_with(primary);
    }

    #[track_caller]
    pub fn catch_up_with(&self, primary: &Server) {
        let (mut ours, mut theirs) = (self.connect(), primary.connect());
        wait_until("the replica has caught up", || {
            let (theirs, ours) = (theirs.info("replication"), ours.info("replication"));
            &ours["master_link_status"] == "up"
                && ["master_replid", "master_repl_offset"].iter().all(|&it| ours[it] == theirs[it])
        });
    }

    /// How many full and partial synchronisations it has served.
    pub fn syncs(&self) -> [usize; 2] {
        ["sync_full", "sync_partial_ok"].map(|name| self.connect().stat(name))
    }
}
