use crate::{Files, get};

#[test]
fn an_include_is_read_in_its_place() {
    let files = Files::new("port 1\nhz 1\ninclude $/more.conf\nhz 3\n");
    let config = files.with("more.conf", "port 2\nhz 2\n").config(&[]);
    assert_eq!((config.port, get(&config, "hz").as_str()), (2, "3"));
}

#[test]
fn a_relative_include_starts_from_dir() {
    let files = Files::new("dir $\ndir ./[a]/\ninclude sub/*.conf\n")
        .with("[a]/sub/first.conf", "include port.conf")
        .with("[a]/sub/port.conf.off", "port 1")
        .with("[a]/port.conf", "port 2");
    let config = files.config(&[]);
    assert_eq!((config.port, config.dir), (2, files.path("[a]")));
}

#[test]
fn a_pattern_reads_visible_files_in_order() {
    let files = Files::new("include $/d/*\ninclude $/absent/*.conf\n")
        .with("d/20", "port 20")
        .with("d/10", "port 10\ndatabases 10")
        .with("d/.20.swp", "\0");
    let config = files.config(&[]);
    assert_eq!((config.port, config.databases), (20, 10));
}

#[test]
fn a_fault_is_placed_in_the_included_file() {
    for (included, expected) in [
        ("\nport", "$/a.conf, line 2: 'port' needs a value"),
        ("include $/d/../main.conf", "$/a.conf, line 1: $/d/../main.conf includes itself"),
        ("include $/absent", "$/a.conf, line 1: cannot include $/absent: No such file"),
        ("include $/[", "$/a.conf, line 1: the pattern to include is not valid"),
        ("rdma-port 1", "$/a.conf, line 1: 'rdma-port' is refused"),
    ] {
        let files = Files::new("include $/a.conf").with("a.conf", included).with("d/empty", "");
        let error = files.error(&[]);
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn includes_are_bounded() {
    let chain = |depth: usize, copies: usize| {
        let files = Files::new("include $/1").with(&depth.to_string(), "port 1");
        (1..depth).fold(files, |files, level| {
            files.with(&level.to_string(), format!("include $/{}\n", level + 1).repeat(copies))
        })
    };
    assert_eq!(chain(16, 1).config(&[]).port, 1);
    assert_eq!(chain(17, 1).error(&[]), "$/16, line 1: includes are nested more than 16 deep");
    assert!(chain(16, 10).error(&[]).ends_with("more than 1024 files are included"));
}
