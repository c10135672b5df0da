//! Lists, which are written as a row of nodes: listpacks, and long elements on their own.

use std::io::{self, BufRead, Write};

use levee_store::types::list::{End, Item, List};
use levee_store::{Body, View};

use super::Source;
use crate::compact::listpack::{self, Listpack};
use crate::compact::{Cell, Form};
use crate::error::{Problem, Result};
use crate::format::tag;
use crate::output::Output;

/// What comes before each node.
const SINGLE: u64 = 1;
const PACKED: u64 = 2;

/// The elements of a node take no more than this, so that it is within the usual 8 kB.
const MAX_NODE_BYTES: usize = 8192 - 7;

impl<R: BufRead> Source<'_, R> {
    pub fn list(&mut self) -> Result<Body<List>> {
        let count = self.input.length()?;
        self.nodes(count, |_| Ok(None))
    }

    pub fn ziplist(&mut self) -> Result<Body<List>> {
        self.nodes(1, |_| Ok(Some(Form::Ziplist)))
    }

    pub fn list_of_nodes(&mut self, form: Form) -> Result<Body<List>> {
        let count = self.input.length()?;
        self.nodes(count, |from| match form {
            Form::Listpack => match from.input.length()? {
                SINGLE => Ok(None),
                PACKED => Ok(Some(form)),
                _ => Err(Problem::Malformed("a list with a node of no known form")),
            },
            _ => Ok(Some(form)),
        })
    }

    /// `next_form` says of each node what form it has, unless it is a single element.
    fn nodes(
        &mut self,
        count: u64,
        next_form: impl Fn(&mut Self) -> Result<Option<Form>>,
    ) -> Result<Body<List>> {
        let mut list = Body::<List>::default();
        for _ in 0..count {
            match (next_form(self)?, self.string()?) {
                (None, element) => list.push(End::Back, element),
                (Some(form), node) => {
                    list.append(&Vec::from_iter(form.cells(node)?.into_iter().map(item)));
                }
            }
        }
        list.settle(self.limits.list);
        Ok(list)
    }
}

#[inline]
fn item(cell: Cell) -> Item {
    match cell {
        Cell::Integer(integer) => Item::Integer(integer),
        Cell::Text(text) => text.into(),
    }
}

#[inline]
fn cell(item: Item) -> Cell {
    match item {
        Item::Integer(integer) => Cell::Integer(integer),
        Item::Text(text) => Cell::Text(text),
        Item::Huge(blob) => Cell::Text(blob.bytes()),
    }
}

pub fn write(
    list: View<List>,
    out: &mut Output<impl Write>,
    scratch: &mut Vec<u8>,
) -> io::Result<()> {
    let mut cells = list.items_from(0).map(cell);
    let lens: &[usize] = match list {
        View::Packed(_) => &[list.len()],
        View::Large(_) => &node_lens(cells.clone()),
    };
    out.begin(tag::LIST_LISTPACKS)?;
    out.count(lens.len())?;
    lens.iter().try_for_each(|&len| write_node(cells.by_ref().take(len), out, scratch))
}

pub fn drain(list: List, out: &mut Output<impl Write>, scratch: &mut Vec<u8>) -> io::Result<()> {
    let mut list = Body::Large(Box::new(list));
    let lens = node_lens(list.view().items_from(0).map(cell));
    out.begin(tag::LIST_LISTPACKS)?;
    out.count(lens.len())?;
    for len in lens {
        write_node(list.view().items_from(0).map(cell).take(len), out, scratch)?;
        list.shorten(End::Front, len);
    }
    Ok(())
}

#[inline]
fn write_node<'a>(
    cells: impl Iterator<Item = Cell<'a>>,
    out: &mut Output<impl Write>,
    scratch: &mut Vec<u8>,
) -> io::Result<()> {
    let mut cells = cells.peekable();
    if let Some(long) = cells.next_if(|&cell| listpack::usual_bytes(cell) > MAX_NODE_BYTES) {
        out.length(SINGLE)?;
        return out.string(&long.text());
    }
    let mut listpack = Listpack::new(scratch);
    cells.for_each(|cell| listpack.push(cell));
    out.length(PACKED)?;
    out.string(listpack.finish()?)
}

/// How many elements go in each node. One that is too long for any has a node to itself.
fn node_lens<'a>(cells: impl Iterator<Item = Cell<'a>>) -> Vec<usize> {
    let (mut lens, mut node_bytes) = (Vec::new(), 0);
    cells.map(listpack::usual_bytes).for_each(|bytes| match lens.last_mut() {
        Some(len) if node_bytes + bytes <= MAX_NODE_BYTES => {
            *len += 1;
            node_bytes += bytes;
        }
        _ => {
            lens.push(1);
            node_bytes = bytes;
        }
    });
    lens
}
