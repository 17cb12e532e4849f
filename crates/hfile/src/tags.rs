//! A cell's tags, which are plain or refer to a dictionary.
//!
//! ```text
//! plain        (length (2) | type (1) | contents)...
//! compressed   (0xFF | varint length | type (1) | contents, or the index (2) of an earlier tag)...
//! ```

use std::ops::Range;

use bytes::Buf;
use staffa_hbase::tags::{MOB_REFERENCE, MOB_TABLE, PERMISSIONS, TTL, VISIBILITY};

use crate::numbers::{counted, varint};

const NEW_TAG: u8 = 0xFF;
const DICTIONARY_TAGS: usize = 127;

/// What a cell's tags say. Others serve only HBase's own recovery.
#[derive(Clone, Default)]
pub struct Tags {
    pub ttl_ms: Option<i64>,
    pub is_mob_reference: bool,
    /// In the block: the name of the table that has the MOB file.
    pub mob_table: Range<usize>,
    /// What the cell has that says who may read it.
    pub restriction: Option<&'static str>,
}

impl Tags {
    /// Reads the `length` bytes at the start of `rest`, which is the end of `block`.
    #[inline]
    pub fn plain(block: &[u8], rest: &mut &[u8], length: usize) -> Option<Self> {
        let (mut tags, left) = (Self::default(), rest.len().checked_sub(length)?);
        while rest.len() > left {
            let tag = counted(rest)?;
            tags.add(block, place(block, rest, tag))?;
        }
        (rest.len() == left).then_some(tags)
    }

    fn add(&mut self, block: &[u8], tag: Range<usize>) -> Option<()> {
        let (&kind, contents) = block[tag.clone()].split_first()?;
        match kind {
            // HBase takes a TTL below 0, and the cell has then expired.
            TTL => self.ttl_ms = Some(i64::from_be_bytes(contents.try_into().ok()?).max(0)),
            MOB_REFERENCE => self.is_mob_reference = true,
            MOB_TABLE => self.mob_table = tag.start + 1..tag.end,
            PERMISSIONS => self.restriction = Some("permissions"),
            _ if VISIBILITY.contains(&kind) => self.restriction = Some("visibility labels"),
            _ => {}
        }
        Some(())
    }
}

/// The place in `block` of what was `taken` just before its `rest`.
#[inline]
pub fn place(block: &[u8], rest: &[u8], taken: &[u8]) -> Range<usize> {
    let end = block.len() - rest.len();
    end - taken.len()..end
}

/// The tags that a block has had. Once it is full, a new one replaces the least recently used.
#[derive(Default)]
pub struct Dictionary {
    /// Each with the number of its last use.
    tags: Vec<(Range<usize>, u64)>,
    uses: u64,
}

impl Dictionary {
    /// As [`Tags::plain`], for tags that would have `length` bytes if they were plain.
    pub fn read(&mut self, block: &[u8], rest: &mut &[u8], mut length: usize) -> Option<Tags> {
        let mut tags = Tags::default();
        while length > 0 {
            let tag = self.next(block, rest)?;
            length = length.checked_sub(2 + tag.len())?;
            tags.add(block, tag)?;
        }
        Some(tags)
    }

    fn next(&mut self, block: &[u8], rest: &mut &[u8]) -> Option<Range<usize>> {
        self.uses += 1;
        if *rest.first()? != NEW_TAG {
            let (tag, last_use) = self.tags.get_mut(usize::from(rest.try_get_u16().ok()?))?;
            *last_use = self.uses;
            return Some(tag.clone());
        }
        rest.advance(1);
        let length = varint(rest)?;
        let taken = rest.split_off(..length)?;
        let entry = (place(block, rest, taken), self.uses);
        if self.tags.len() < DICTIONARY_TAGS {
            self.tags.push(entry.clone());
        } else {
            *self.tags.iter_mut().min_by_key(|(_, last_use)| *last_use)? = entry.clone();
        }
        Some(entry.0)
    }
}
