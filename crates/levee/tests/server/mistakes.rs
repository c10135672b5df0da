//! Conversations that other servers which imitate Redis have got wrong.

use serde_json::Value;

use crate::harness::{Server, encode};

#[test]
fn each_recorded_conversation_has_its_replies() {
    for line in include_str!("../files/clone-mistakes.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        println!("{}", case["name"]);
        let server = Server::start();
        let mut client = server.connect();
        assert!(!client.call(&format!("HELLO {}", case["resp"])).is_error());
        for step in case["steps"].as_array().unwrap() {
            let args = step["send"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap());
            client.write(encode(Vec::from_iter(args)));
            assert_eq!(client.read().wire(), step["reply"].as_str().unwrap(), "{step}");
        }
    }
}
