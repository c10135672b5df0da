//! `CACHE.PREVIEW` says what `CACHE.PURGE` then does.

use super::scene::{ERR, Scene};

#[test]
fn a_preview_counts_exactly_the_keys_that_the_purge_drops() {
    for purge in [
        "TAG a",
        "TAG a b",
        "NAMESPACE n",
        "BELOW 11",
        "BELOW 51",
        "PREFIX n",
        "PREFIX n:1",
        "PREFIX z",
    ] {
        let mut scene = Scene::with("\nnamespace inner prefix n:11 priority 10");
        let key = |number: usize| format!("{}{number}", ["n:", "n", "m"][number % 3]);
        scene.client.for_each(0..20_000, |number| format!("SET {} v", key(number)));
        scene
            .client
            .for_each(0..3000, |it| format!("CACHE.TAG {} {}", key(it), ["a", "b"][it % 2]));
        scene.ask("CACHE.TAG n:0 gone; CACHE.PURGE TAG gone; EXISTS n:0");
        let keys = |scene: &mut Scene| scene.client.call("KEYS *").items().len() as i64;

        let (before, request) = (keys(&mut scene), format!("CACHE.PREVIEW {purge}"));
        let preview = scene.client.call(&request);
        let counted: i64 =
            preview.field("namespaces").items().iter().map(|it| it.items()[1].integer()).sum();
        assert_eq!(scene.client.pipeline(["MULTI", &request, "EXEC"])[2].items(), [preview]);
        assert_eq!(keys(&mut scene), before);
        scene.ask(&format!("CACHE.PURGE {purge}"));
        assert_eq!(before - keys(&mut scene), counted, "{purge}");
    }
}

#[test]
fn a_preview_names_the_namespaces_and_the_largest_keys() {
    let mut scene = Scene::with("");
    scene.ask(&format!(
        "MSET n:small v note {}; SELECT 1; SET n:elsewhere v; SELECT 0",
        "v".repeat(99)
    ));
    let [small, large] = ["n:small", "note"].map(|key| scene.ask(&format!("MEMORY USAGE {key}")));
    let expected =
        format!("namespaces nil 1 {large} n 1 {small} largest note {large} n:small {small}");
    scene.check(&[
        ("CACHE.PREVIEW PREFIX n", &expected),
        ("CACHE.PREVIEW NAMESPACE none", ERR),
        ("CACHE.PREVIEW BELOW 102", ERR),
    ]);
}
