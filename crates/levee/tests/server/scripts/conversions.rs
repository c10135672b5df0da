//! Values on their way between Lua and the protocol.

use super::{Pair, eval};
use crate::harness::{MB, Server, noise};

/// Compares the results of scripts for each version of the protocol, in the client and the script.
fn compare_in_every_version(pair: &mut Pair, scripts: &[&str]) {
    for (outer, inner) in [(2, 2), (2, 3), (3, 2), (3, 3)] {
        pair.prepare(&format!("HELLO {outer}"));
        for script in scripts {
            pair.compare_scripts(&[&format!("redis.setresp({inner}) {script}")]);
        }
    }
}

#[test]
fn results_become_replies_as_in_redis() {
    let scripts = [
        "return",
        "return 1, 2",
        "return {-1.9, 2^53, 1e19, -1e19, 0/0}",
        "return {true, false, 'text', function() end, {}, {{1}}}",
        "return {1, nil, 2}",
        "return setmetatable({}, {__index = function() return 'seen' end})",
        r"return {{err = 'E x'}, {err = ''}, {err = '-x y'}, {err = 'x\r\ny\r\n'}, {err = 5}}",
        r"return {{ok = 'a\r\nb\0c'}, {ok = 5}, {ok = 'a', err = 'b'}}",
        "return {{double = 1.5}, {double = 1e100}, {double = 1/0}, {double = 0/0}, {double = '1'}}",
        r"return {{big_number = '1\r\n2'}, {big_number = 12}}",
        "return {{map = {a = {1}}}, {map = {[{1}] = 2}}, {map = {}}, {map = 1}}",
        "return {{set = {a = false}}, {set = {a = 1}, map = {b = 1}}}",
        r"return {verbatim_string = {format = 'md', string = 'x\0y'}}",
        "return {verbatim_string = {format = 'longer', string = ''}}",
        "return {'other', verbatim_string = {format = 'txt', string = 1}}",
    ];
    compare_in_every_version(&mut Pair::start(), &scripts);
}

#[test]
fn replies_become_values_as_in_redis() {
    let mut pair = Pair::start();
    pair.compare(&["SET s text", "HSET h f v", "SADD set m", "ZADD z 0.1 a inf b"]);
    let commands = [
        "'get', 's'",
        "'get', 'nothing'",
        "'mget', 's', 'nothing', 's'",
        "'lpop', 'nothing', 2",
        "'strlen', 's'",
        "'type', 's'",
        "'hgetall', 'h'",
        "'smembers', 'set'",
        "'zrange', 'z', 0, -1, 'withscores'",
        "'info', 'nothing'",
        "'incr', 's'",
    ];
    let describe = "local function describe(value)
            if type(value) ~= 'table' then return type(value) .. ' ' .. tostring(value) end
            local fields = {}
            for k, v in pairs(value) do fields[#fields + 1] = k .. '=' .. describe(v) end
            table.sort(fields)
            return '{' .. table.concat(fields, ', ') .. '}'
        end";
    for command in commands {
        let described = format!("{describe} return describe(redis.pcall({command}))");
        let returned = format!("return redis.pcall({command})");
        compare_in_every_version(&mut pair, &[&described, &returned]);
    }
}

#[test]
fn numbers_are_given_to_commands_as_in_redis() {
    let mut pair = Pair::start();
    let numbers = "3 -3 2e8 2^31 1e15 2^53 2^62 2^62+1024 -2^63 1e19 1.5e300 0.1 1/3 1e-7 \
                   12345.678 math.huge -math.huge -tonumber('0') tonumber('0')/0";
    for number in numbers.split(' ') {
        pair.compare_scripts(&[&format!("return redis.call('echo', {number})")]);
    }
}

#[test]
fn raised_errors_are_reported_as_in_redis() {
    Pair::start().compare_scripts(&[
        "error('x')",
        "error('MY code', 0)",
        "error()",
        "error(12, 0)",
        "error(true)",
        "error({})",
        "error({err = 5})",
        "error({err = 'MY x', source = 's', line = 7})",
        r"error('a\0b')",
        "error(redis.error_reply('MY x'))",
        "local function f()\nredis.call('nope')\nend\nf()",
        "#!lua\nerror('x')",
        "return undeclared",
    ]);
}

#[test]
fn large_values_pass_both_ways() {
    let server = Server::start();
    let (mut client, value) = (server.connect(), noise(3 * MB));
    let script =
        b"redis.call('set', KEYS[1], ARGV[1]) return redis.call('mget', KEYS[1], KEYS[1])[2]";
    assert!(client.call_binary(&[b"EVAL", script, b"1", b"k", &value]).bytes() == value);
    let script = "local t = {} for i = 1, 7999 do t[i] = i end
                  redis.call('rpush', 'l', unpack(t)) return redis.call('lrange', 'l', 0, -1)";
    assert_eq!(eval(&mut client, script).items()[7998].text(), "7999");
}
