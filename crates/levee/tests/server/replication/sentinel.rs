//! Redis Sentinel in charge of levee.

use crate::harness::{Launch, Server, free_port, wait_until};

#[test]
fn sentinel_promotes_a_replica_and_brings_the_old_primary_back_as_one() {
    let node = || Launch::levee().config("");
    let mut first = node().start();
    let (heir, other) =
        (node().following(&first), node().flags("--replica-priority 0").following(&first));
    first.connect().pipeline(["SET before v", "WAIT 2 0"]);
    let watch = format!(
        "sentinel monitor shop 127.0.0.1 {} 1\nsentinel down-after-milliseconds shop 2000",
        first.port
    );
    let sentinel = Launch::reference().config(&watch).flags("--sentinel").spawn(free_port());
    wait_until("it listens", || sentinel.output().contains("+monitor"));
    let mut asker = sentinel.connect();
    wait_until("it knows the replicas", || {
        let replicas = asker.call("SENTINEL REPLICAS shop");
        replicas.items().iter().filter(|it| it.field("master-link-status").text() == "ok").count()
            == 2
    });

    first.kill();
    wait_until("it has failed over", || sentinel.output().contains("+switch-master"));
    let address = asker.call("SENTINEL GET-MASTER-ADDR-BY-NAME shop");
    assert_eq!(address.items()[1].text(), heir.port.to_string());
    heir.connect().ok("SET after v");
    assert!(other.config().contains(&format!("replicaof 127.0.0.1 {}", heir.port)));

    let back: Server = first.again().spawn(first.port);
    wait_until("it is a replica", || back.output().contains("Following the primary"));
    for server in [&other, &back] {
        server.catch_up_with(&heir);
        assert_eq!(server.connect().integer("EXISTS before after"), 2);
    }
}
