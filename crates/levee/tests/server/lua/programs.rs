//! Seeded random Lua, for the paths through a compiler that nobody thinks of writing by hand.

use fastrand::Rng;

/// In a template, each of these marks is replaced by one of its own templates.
const STATEMENT: char = '§';
const BLOCK: char = '¶';
const NUMBER: char = '№';
const VALUE: char = '¤';
const VARIABLE: char = '¥';

/// Variables hold numbers, so that most programs run to their end. `note` logs the order of
/// evaluation, and `later` keeps closures to be called once their variables have gone.
const FRAME: &str = "
    local log, kept, t, a, b, c = {}, {}, {1, 2, 3, x = 4}, 1, 2, 3
    local function note(...) for i = 1, select('#', ...) do local v = select(i, ...)
        log[#log + 1] = (type(v) == 'table' or type(v) == 'function') and type(v) or tostring(v) end return ... end
    local function later(f) kept[#kept + 1] = f return 1 end
    function t:m(n) return n + self.x, n end
    note(pcall(function(...) local b, c = b, c § § § § end, 5, 6))
    for i = 1, #kept do note(pcall(kept[i], 7, 8)) end
    return (table.concat(log, ' '):gsub('-nan', 'nan')), a, b, c";

/// The first few templates of each kind contain no mark that leads to more of that kind.
const PLAIN: usize = 3;

const STATEMENTS: &[&str] = &[
    "¥ = №;",
    "note(¤);",
    "local ¥ = №;",
    "note(¤, ¤, ¤);",
    "local ¥, ¥ = №, №;",
    "local ¥, ¥ = t:m(№);",
    "¥, ¥ = №, №;",
    "¥, t.x, t[2] = №, t:m(№);",
    "t[note(1)], ¥ = №, №, ¤;",
    "t.x = №;",
    "do ¶ end",
    "if ¤ then ¶ end",
    "if ¤ then ¶ else ¶ end",
    "if ¤ then ¶ elseif ¤ then ¶ else ¶ end",
    "if ¤ then return ¤, ¤ end",
    "if ¤ then return note(№) end",
    "for ¥ = 1, 3 do ¶ end",
    "for ¥ = 2, 1, -1 do ¶ if ¤ then break end ¶ end",
    "for ¥, ¥ in ipairs({№, №}) do ¶ end",
    "for ¥ in pairs({4, 5}) do ¶ if ¤ then break end end",
    "for ¥, ¥ in next, {7, 8} do ¶ end",
    "do local n = 0 while n < 2 and (¤) do n = n + 1 ¶ end end",
    "do local n = 0 repeat n = n + 1 ¶ until n > 2 or ¤ end",
    "while true do ¶ do local ¥ = № ¶ break end end",
    "later(function(...) ¶ return ¥, ¥ end);",
    "later(function(...) ¥ = ¥ + 1 return ¥ end);",
    "do local function f(n, ¥) later(function() ¥ = ¥ + 1 return ¥ end) if n > 0 then return f(n - 1, ¥ + 1) end return ¥ end note(f(2, №)) end",
    "note(pcall(function(...) return ¤ + ¤, ¤ .. ¤ .. ¤ end, 1));",
    "note(pcall(function(...) return note(¤).x.y, #¤ end, 1));",
    "note(pcall(function(...) local v, w = ¤, ¤ v = v and w or v w = {v, w} return v < w[1], -v, v() end, 1));",
];

const BLOCKS: &[&str] = &["§", "§", "§ §", "§ § §", ""];

const NUMBERS: &[&str] = &[
    "¥",
    "2",
    "¥",
    "0.5",
    "70000",
    "t.x",
    "t[2]",
    "(...)",
    "(№)",
    "- №",
    "№ + №",
    "№ - №",
    "№ * №",
    "№ / №",
    "№ % 7",
    "№ ^ 2",
    "(note(№))",
    "(t:m(№))",
    "(¤ and № or №)",
    "(¤ and (№ or №) or №)",
    "#{№, №, ...}",
    "#(№ .. '')",
    "math.max(№, №)",
    "math.floor(№)",
    "select('#', ¤, ¤)",
    "({№, x = №}).x",
    "({[1] = №})[1]",
    "(function(...) ¶ return № end)(№, 1)",
    "(function() ¥ = ¥ + 1 return ¥ end)()",
    "later(function() return ¥ end)",
];

const VALUES: &[&str] = &[
    "¥",
    "nil",
    "true",
    "false",
    "'s'",
    "№",
    "...",
    "note(¤)",
    "note(¤, ¤)",
    "t.none",
    "(¤)",
    "not ¤",
    "¤ and ¤",
    "¤ or ¤",
    "¤ and ¤ or ¤",
    "(¤ or ¤) and ¤",
    "¤ == ¤",
    "¤ ~= ¤",
    "(№ < №)",
    "(№ <= №)",
    "(№ > №)",
    "(№ >= №)",
    "(№ .. № .. 's')",
    "type((¤))",
    "{¤, k = ¤, ¤}",
    "t:m(№)",
];

fn expand(template: &str, depth: u32, rng: &mut Rng, out: &mut String) {
    for character in template.chars() {
        let choices = match character {
            STATEMENT => STATEMENTS,
            BLOCK => BLOCKS,
            NUMBER => NUMBERS,
            VALUE => VALUES,
            VARIABLE => &["a", "b", "c"],
            _ => {
                out.push(character);
                continue;
            }
        };
        let choices = if depth == 0 { &choices[..PLAIN] } else { choices };
        expand(choices[rng.usize(..choices.len())], depth.saturating_sub(1), rng, out);
        out.push(' ');
    }
}

pub fn program(seed: u64) -> String {
    let mut source = String::new();
    expand(FRAME, 5, &mut Rng::with_seed(seed), &mut source);
    source
}

/// Compiles some statements, without running them, after a few of their words have been changed.
pub fn damaged_program(seed: u64) -> String {
    const STRAYS: &[&str] = &[
        "", "", "⏎", "'", "--", "[[", "]]", "\\", "1e", "...", ".", "=", "(", ")", "end", "break",
    ];
    let (mut rng, mut source) = (Rng::with_seed(seed), String::new());
    expand("§ §", 3, &mut rng, &mut source);
    let mut words: Vec<_> = source.split_whitespace().collect();
    for _ in 0..2 {
        let [place, other] = [(); 2].map(|()| rng.usize(..words.len()));
        words[place] = if rng.bool() { words[other] } else { STRAYS[rng.usize(..STRAYS.len())] };
    }
    format!("return loadstring([=[{} ]=], '=damaged')", words.join(" "))
}

pub fn pattern_search(seed: u64) -> String {
    const PARTS: &[&str] = &[
        "a", "a", "b", ".", "*", "*", "+", "-", "?", "(", ")", "(.-)", "(a*)", "()", "^", "$",
        "%a", "%A", "%", "%1", "[ab]", "[^a]", "[", "]", "%b()", "%f[b]",
    ];
    let mut rng = Rng::with_seed(seed);
    let mut pick = |parts: &[&str], most: usize| -> String {
        (0..rng.usize(..=most)).map(|_| parts[rng.usize(..parts.len())]).collect()
    };
    let (subject, pattern) = (pick(&["a", "a", "b", "(", ")", "-", "]"], 8), pick(PARTS, 6));
    format!(
        "local s, p, all = '{subject}', '{pattern}', {{}}
        pcall(function() for a, b in s:gmatch(p) do all[#all + 1] = {{a, b}} end end)
        return all, {{pcall(s.find, s, p)}}, {{pcall(s.match, s, p, 2)}}, {{pcall(s.gsub, s, p, '<%1>')}}"
    )
}
