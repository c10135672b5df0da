//! Loading keys before they are read.

use super::shop::{Cache, FOLLOW, KEYS, QUERY, Shop};
use crate::harness::Product;

pub fn a_list_a_keys_query_and_a_schedule_warm(product: Product) {
    let mut shop = Shop::new(product);
    shop.stock(5000);
    let mut cache = Cache::of(shop.launch("max-loads 1", &format!("{QUERY} {KEYS}")).load());
    cache.check(&[
        ("CACHE.WARM n n:1 other", "-ERR 'other' is not in that namespace"),
        ("CACHE.WARM n n:1 n:9 n:02 n:3", "OK"),
    ]);
    cache.until_figure("warming", 0);
    assert_eq!(["keys", "absences", "warmed"].map(|name| cache.figure(name)), [2, 2, 4]);
    cache.check(&[("CACHE.WARM n; GET n:5999", "OK; 5999")]);
    cache.until_figure("warming", 0);
    assert_eq!(
        ["keys", "warm_pending", "load_errors"].map(|name| cache.figure(name)),
        [5003, 0, 0]
    );
    cache.check(&[("GETRANGE n:4321 0 -1", "4321")]);

    shop.run("DELETE FROM products WHERE id > 3");
    let mut cache = shop.levee(&format!("{QUERY} {KEYS} warm-every 1s"));
    cache.until("DBSIZE", "3");
    shop.run("UPDATE products SET name = 'new'");
    cache.until("GETRANGE n:2 0 -1", "new");
}

pub fn the_hottest_keys_return_after_a_purge_and_a_restart(product: Product) {
    let shop = Shop::new(product);
    let mut cache = shop.follower(&format!("{QUERY} {FOLLOW}"));
    cache.check(&[(
        "GET n:1; GET n:1; GET n:2; GET n:3; GET n:3; GET n:3",
        "one; one; two; three; three; three",
    )]);
    cache.check(&[("CACHE.PURGE NAMESPACE n", "OK")]);
    cache.until("DBSIZE; KEYS n:2", "2; ");
    cache.until_figure("warming", 0);
    let loads = cache.figure("loads");
    cache.check(&[("CACHE.PURGE BELOW 101; CACHE.WARM n n:2", "OK; OK")]);
    cache.until_figure("warming", 0);
    assert_eq!(["keys", "loads"].map(|name| cache.figure(name)), [1, loads + 1]);
    cache.server.shut_down("");
    cache.restart();
    cache.until("DBSIZE; KEYS n:2", "2; ");
}
