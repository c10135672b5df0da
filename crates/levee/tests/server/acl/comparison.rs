//! The same random rules go to levee and to Redis, which must describe and apply them alike.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

/// Each choice is one or more arguments, and some are wrong on purpose.
const RULES: &str = "on,off,ON,nopass,resetpass,>a,>b,reset,sanitize-payload,skip-sanitize-payload,\
    clearselectors,'',allkeys,~*,resetkeys,resetkeys,~a*,~b,%R~a*,%W~a*,%w~b*,%RW~c?,%R~*,%W~*,\
    ~[ab]1,%R,%X~a,%~a,'~a b',allchannels,&*,resetchannels,resetchannels,&a*,&b,&c?,allcommands,\
    nocommands,+@all,+@all,-@ALL,nonsense,(,),(+get,~a*),(),'(+@all ~b &b)',( +@read %R~* ),\
    (+@write %W~a* &a* +publish),(on),(+nosuch)";

const NAMES: &str = "get,SET,del,mset,copy,sort,select,select|0,select|1,SELECT|Ab,get|a1,config,\
    config|get,config|set,config|nosuch,config|get|x,client,client|id,client|kill,command,\
    command|info,object,object|freq,xinfo|stream,publish,psubscribe,auth,debug,debug|sleep,\
    cluster|reset,cluster|nosuch,save,nosuch,get|,@read,@write,@string,@keyspace,@slow,@fast,\
    @admin,@dangerous,@connection,@pubsub,@stream,@list,@nosuch";

const REQUESTS: &str = "GET a1,GET b,SET a1 v,SET b1 v GET,DEL a b,MSET a1 v c1 v,COPY a1 b1,\
    EXISTS b1,LPUSH c1 v,BLMOVE a b LEFT LEFT 0,ZUNIONSTORE a 2 b c1,SORT a STORE b,\
    BITFIELD a GET u8 0,XREAD STREAMS a b 0 0,XINFO STREAM a,OBJECT FREQ b,SELECT 0,SELECT 1,\
    SELECT ab,CONFIG GET x,CONFIG SET x y,CLIENT ID,CLIENT KILL x,COMMAND,COMMAND INFO,\
    COMMAND COUNT,PUBLISH a1 b,SPUBLISH b a,SUBSCRIBE a1 b c1,PSUBSCRIBE a*,PSUBSCRIBE a1*,\
    SUNSUBSCRIBE z,AUTH x,FLUSHALL,WATCH a c1,GET,NOSUCH";

fn rule(rng: &mut Rng) -> String {
    let mut pick = |choices: &'static str| rng.choice(Vec::from_iter(choices.split(','))).unwrap();
    match pick("+,-,,") {
        "" => pick(RULES).into(),
        sign => format!("{sign}{}", pick(NAMES)),
    }
}

fn assert_same([redis, levee]: &mut [Client; 2], requests: &[String], context: &str) {
    let replies = redis.pipeline(requests).into_iter().zip(levee.pipeline(requests));
    for (request, (expected, actual)) in requests.iter().zip(replies) {
        // Redis repeats passwords in its errors.
        if !(expected.is_error() && actual.wire().contains("(redacted)")) {
            assert_eq!(actual.wire(), expected.wire(), "{request}, {context}");
        }
    }
}

#[test]
fn random_rules_mean_what_they_do_in_redis() {
    let servers = both().map(|launch| launch.start());
    let mut clients = servers.each_ref().map(Server::connect);
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let channels = if seed % 4 == 0 { "allchannels" } else { "resetchannels" };
        for client in &mut clients {
            client.call(&format!("HELLO {}", 2 + seed % 2));
            client.ok(&format!("CONFIG SET acl-pubsub-default {channels}"));
            client.call("ACL DELUSER app");
        }
        for _ in 0..30 {
            let rules = Vec::from_iter((0..rng.usize(1..5)).map(|_| rule(&mut rng))).join(" ");
            let mut requests = vec![format!("ACL SETUSER app {rules}")];
            requests.extend(["ACL LIST", "ACL GETUSER app"].map(String::from));
            requests.extend(REQUESTS.split(',').map(|it| format!("ACL DRYRUN app {it}")));
            let before = clients[0].call("ACL LIST");
            assert_same(&mut clients, &requests, &format!("{rules} on {:?}", texts(&before)));
        }
    }
}

#[test]
fn bad_requests_are_refused_as_in_redis() {
    let servers = both().map(|launch| launch.start());
    let requests = "SETUSER 'a b',DELUSER a default,CAT nosuch,CAT all,CAT a b,GENPASS 0,GENPASS x,\
        GENPASS 4097,GENPASS 1 2,LOG x,LOG -1,LOG 1 2,LOAD,SAVE,DRYRUN nobody GET,USERS,USERS x,\
        DRYRUN default CONFIG,DRYRUN default CONFIG NOSUCH,DRYRUN default config|get x,NOSUCH";
    let requests = Vec::from_iter(requests.split(',').map(|it| format!("ACL {it}")));
    assert_same(&mut servers.each_ref().map(Server::connect), &requests, "with no users");
}

#[test]
fn categories_hold_the_commands_that_they_do_in_redis() {
    let servers = both().map(|launch| launch.start());
    let names = |server: &Server, request: &str| -> BTreeSet<String> {
        texts(&server.connect().call(request)).into_iter().map(String::from).collect()
    };
    let common = &names(&servers[0], "COMMAND LIST") & &names(&servers[1], "COMMAND LIST");
    for category in names(&servers[0], "ACL CAT") {
        let request = format!("ACL CAT {category}");
        let [expected, actual] = servers.each_ref().map(|it| &names(it, &request) & &common);
        assert_eq!(actual, expected, "{category}");
    }
}

#[test]
fn rules_may_name_any_command_or_category_of_redis_and_valkey() {
    let levee = Server::start();
    for launch in [Launch::reference(), Launch::current_redis(), Launch::valkey()] {
        let server = launch.start();
        let mut rules = Vec::new();
        for (request, sign) in [("COMMAND LIST", "-"), ("ACL CAT", "-@")] {
            let names = server.connect().call(request);
            rules.extend(texts(&names).iter().map(|name| format!("ACL SETUSER app {sign}{name}")));
        }
        let replies = levee.connect().pipeline(rules);
        let refusals = Vec::from_iter(replies.iter().filter(|it| it.is_error()).map(Reply::wire));
        assert_eq!(refusals, [""; 0]);
    }
}
