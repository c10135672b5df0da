//! What no script can do: run for ever, exhaust memory or the stack, or affect another script.

use std::thread;

use levee_lua::{FailureKind, Host, Lua, Vm};

const LIMIT_BYTES: usize = 8 << 20;

/// Stops a script after it has been asked so many times.
struct Patience;

impl Host for Patience {
    type Context<'c> = u32;

    fn should_stop(polls_left: &mut u32) -> bool {
        *polls_left -= 1;
        *polls_left == 0
    }
}

/// The script's one result as text, or how it failed and the error's text.
type Outcome = Result<String, (FailureKind, String)>;

fn fetch(lua: &mut Lua, _: &mut u32) -> levee_lua::Result<usize> {
    let byte = lua.check_int(1)? as u8;
    lua.push_bytes(&vec![byte; 1 << 20]);
    Ok(1)
}

fn run_with(vm: &mut Vm, source: &str, mut polls: u32) -> Outcome {
    let task = |lua: &mut Lua| {
        lua.push_environment();
        lua.push_host_function::<Patience>(c"fetch", fetch);
        lua.set_field(1, c"fetch");
        lua.freeze(1);
        if let Err(problem) = lua.load(c"=test", source.as_bytes(), 1) {
            return Err((FailureKind::Raised, String::from_utf8_lossy(&problem).into()));
        }
        let outcome = lua.run::<Patience>(&mut polls, 0, 1);
        assert_eq!(lua.top(), 2);
        let text = String::from_utf8_lossy(lua.bytes(-1).unwrap_or_default()).into_owned();
        outcome.map(|()| text.clone()).map_err(|failure| (failure.kind, text))
    };
    vm.enter(task).unwrap()
}

fn run(vm: &mut Vm, source: &str) -> Outcome {
    run_with(vm, source, u32::MAX)
}

fn limited() -> Vm {
    let mut vm = Vm::new();
    vm.set_memory_limit(LIMIT_BYTES);
    vm
}

/// It proves that the linker took this crate's number formatting in place of Luau's.
#[test]
fn the_interpreter_writes_fourteen_digits() {
    let outcome = run(&mut Vm::new(), "local x = 0.1 + 0.2 return x .. ' ' .. tostring(2^53)");
    assert_eq!(outcome.unwrap(), "0.3 9.007199254741e+15");
}

#[test]
fn every_runaway_can_be_stopped() {
    let mut vm = Vm::new();
    for source in [
        "while true do end",
        "repeat until false",
        "for i = 1, math.huge do end",
        "for _ in type, 1 do end",
        "local function f() return f() end f()",
        "local function f(n) if n > 0 then f(n - 1) f(n - 1) end end f(100)",
        "while true do pcall(function() while true do end end) end",
        "return pcall(pcall, function() while true do end end)",
        "local function f() while true do xpcall(f, f) end end f()",
        "xpcall(error, function() while true do end end)",
        "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        "table.sort({3, 2, 1}, function() while true do end end)",
        "local t = {} for i = 1, 9000 do t[i] = -i end table.sort(t)",
        "table.insert({}, -2^31, 1)",
        "load(math.random)",
        "return ('a'):rep(50):find(('a*'):rep(50) .. 'b')",
        "return ('a'):rep(1e6):find('.-b')",
        "return ('('):rep(1e6):gsub('%b()', '')",
        "return ('a'):rep(1e5):find('[' .. ('b'):rep(1e5) .. ']')",
        "return tostring(setmetatable({}, {__tostring = function() while true do end end}))",
    ] {
        assert_eq!(run_with(&mut vm, source, 50).unwrap_err().0, FailureKind::Stopped, "{source}");
        assert_eq!(run(&mut vm, "return 'alive'").unwrap(), "alive");
    }
}

#[test]
fn a_step_that_handles_much_memory_counts_as_many() {
    let mut vm = Vm::new();
    for step in ["local _ = s .. i", "s:find('b')", "s:upper()", "collectgarbage()", "fetch(i)"] {
        let source = format!("local s = fetch(97) for i = 1, 20 do {step} end");
        assert_eq!(run_with(&mut vm, &source, 10).unwrap_err().0, FailureKind::Stopped, "{step}");
    }
}

#[test]
fn the_memory_limit_holds_and_the_memory_comes_back() {
    let mut vm = limited();
    let idle_bytes = vm.used_bytes();
    for source in [
        "local t = {} for i = 1, math.huge do t[i] = i end",
        "local t while true do t = {t} end",
        "local s = 'x' while true do s = s .. s end",
        "local f while true do local g = f f = function() return g end end",
        "local t = {} while true do t = {t, coroutine.create(function() end)} end",
        "local t = {} while true do t = {t, assert(loadstring('return 1') or error('not enough memory', 0))} end",
        "return ('x'):rep(2^31 - 1)",
        "local s, t = fetch(1), {} for i = 1, 1000 do t[i] = s end return table.concat(t)",
        "return fetch(1):gsub('.', fetch(2))",
        "local s = fetch(1) .. 'x' local function f() s:gsub('x', f) end f()",
        "return fetch(1):gsub('.*', ('%0'):rep(1000))",
        "local s = fetch(1) return ('%s'):rep(9):format(s, s, s, s, s, s, s, s, s)",
        "local s = fetch(1) load(function() return s end)",
        "local t = {} for i = 1, 255 do t[i] = 0 end for i = 1, 255 do t[i] = fetch(i) end",
        "local function f(...) return 1 + f(1, ...) end f(unpack({}, 1, 5000))",
    ] {
        let expected = (FailureKind::OutOfMemory, "not enough memory".to_string());
        assert_eq!(run(&mut vm, source), Err(expected), "{source}");
        assert!(vm.used_bytes() < idle_bytes + (1 << 20), "{source}: {}", vm.used_bytes());
    }
}

#[test]
fn garbage_does_not_count_against_the_limit() {
    let source = "local kept = {} for i = 1, 5 do kept[i] = fetch(i) end
        for i = 1, 100000 do local garbage = {i .. 'x', {}} end
        for i = 1, 300 do local garbage = ('x'):rep(300000 + i) end
        return 'done'";
    assert_eq!(run(&mut limited(), source).unwrap(), "done");
}

#[test]
fn the_limit_can_be_changed() {
    let (mut vm, source) = (limited(), "return type(('x'):rep(2^24))");
    assert_eq!(run(&mut vm, source).unwrap_err().0, FailureKind::OutOfMemory);
    vm.set_memory_limit(LIMIT_BYTES * 4);
    assert_eq!(run(&mut vm, source).unwrap(), "string");
    assert!(vm.used_bytes() < 1 << 20, "a large run is collected when it ends");
}

#[test]
fn many_small_runs_hold_little_memory() {
    let mut vm = Vm::new();
    for number in 0..5000 {
        run(&mut vm, &format!("local t = {{}} for i = 1, 20 do t[i] = i .. ':{number}' end"))
            .unwrap();
        assert!(vm.used_bytes() < 2 << 20);
    }
}

#[test]
fn the_deepest_recursion_fits_a_threads_stack() {
    const STACK_BYTES: usize = 2 << 20;
    // At every depth the compiler is also taken to its own limit.
    let prelude = "local deep = {'return ' .. ('f{'):rep(195) .. ('}'):rep(195), ('('):rep(999),
            ('return function() '):rep(98) .. ('end '):rep(98), ('if x then '):rep(195) .. ('end '):rep(195)}
        local function compile() for _, source in ipairs(deep) do loadstring(source) end end";
    let test = move || {
        let mut vm = Vm::new();
        for recursion in [
            "assert(pcall(f))",
            "assert(xpcall(f, tostring))",
            "coroutine.wrap(f)()",
            "table.sort({1, 2}, f)",
            "string.gsub('a', 'a', f)",
            "table.foreach({1}, f)",
            "assert(load(f))",
            "return setmetatable({}, {__index = f}).x",
            "tostring(setmetatable({}, {__tostring = f}))",
        ] {
            let source = format!(
                "{prelude} local depth = 0 local function f() depth = depth + 1
                if depth > 190 and depth < 230 then compile() end {recursion} end f()"
            );
            let (_, message) = run(&mut vm, &source).unwrap_err();
            let overflows = ["C stack overflow", "error in error handling"];
            assert!(overflows.iter().any(|end| message.ends_with(end)), "{recursion}: {message}");
        }
        let nest = "local t for i = 1, 200000 do t = {t} end collectgarbage() return 'done'";
        assert_eq!(run(&mut vm, nest).unwrap(), "done");
    };
    thread::Builder::new().stack_size(STACK_BYTES).spawn(test).unwrap().join().unwrap();
}

#[test]
fn compiling_is_bounded() {
    let mut vm = Vm::new();
    for (source, expected) in [
        ("f() ".repeat(400_000), "chunk has more than 1048576 tokens"),
        ("f(function() end) ".repeat(33_000), "function has more than 32768 inner functions"),
        (format!("{} = f()", ["x"; 300].join(",")), "function or expression too complex"),
        (format!("f({})", ["1"; 300].join(",")), "function or expression too complex"),
    ] {
        assert_eq!(run(&mut vm, &source).unwrap_err().1, format!("test:1: {expected}"));
    }
}

#[test]
fn every_table_that_a_script_starts_with_is_read_only() {
    let source = "local seen, count = {}, 0
        local function visit(value)
            if type(value) ~= 'table' or seen[value] then return end
            seen[value], count = true, count + 1
            assert(not pcall(rawset, value, 'x', 1) and not pcall(setmetatable, value, {}))
            visit(getmetatable(value))
            for key, item in pairs(value) do visit(key) visit(item) end
        end
        visit(_G) visit(getmetatable('')) visit(loadstring('return _G')())
        visit(coroutine.wrap(function() return select(2, pcall(loadstring, 'return _G'))() end)())
        return tostring(count >= 8)";
    assert_eq!(run(&mut Vm::new(), source).unwrap(), "true");
}

#[test]
fn a_forced_field_leaves_its_table_read_only() {
    let task = |lua: &mut Lua| {
        for first_field in [c"plain", c"__index"] {
            lua.push_table(0, 0);
            lua.push_boolean(true);
            lua.set_field(-2, first_field);
            lua.freeze(-1);
            lua.push_number(7.0);
            lua.force_field(-2, c"KEYS");
            assert!(lua.is_read_only(-1));
            lua.get_field(-1, c"KEYS");
            assert_eq!(lua.to_number(-1), Some(7.0));
        }
    };
    Vm::new().enter(task).unwrap();
}

#[test]
fn settings_last_for_one_run() {
    let draw = "return math.random(1000) .. ' ' .. collectgarbage('setpause', 1)";
    let mut vm = Vm::new();
    assert_eq!(run(&mut vm, draw).unwrap(), "397 200");
    run(&mut vm, "math.randomseed(1) math.random() collectgarbage('stop')").unwrap();
    assert_eq!(run(&mut vm, draw).unwrap(), "841 200");
}

#[test]
fn a_misused_stack_is_an_error() {
    let mut vm = Vm::new();
    let misuses: [fn(&mut Lua); 7] = [
        |lua| lua.pop(2),
        |lua| lua.push_copy(2),
        |lua| lua.replace(-2),
        |lua| lua.set_item(1, 1),
        |lua| lua.call(1, 0),
        |lua| lua.call(0, 0),
        |lua| lua.set_metatable(0),
    ];
    for misuse in misuses {
        let task = |lua: &mut Lua| {
            lua.push_number(1.0);
            misuse(lua);
        };
        assert!(vm.enter(task).is_err());
    }
    assert_eq!(run(&mut vm, "return 'alive'").unwrap(), "alive");
}
