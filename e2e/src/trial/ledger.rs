//! What the writers were told, and what each row may therefore hold.

use std::collections::BTreeMap;

use anyhow::Result;
use fastrand::Rng;
use parking_lot::Mutex;
use staffa_client::{Mutation, Printable, Row, Scan, Table};

pub const FAMILIES: [&str; 2] = ["a", "b"];
const QUALIFIERS: [&str; 3] = ["x", "y", "z"];

/// What a write leaves in a row: the cells that follow from a number, or nothing.
pub type Content = Option<u64>;

#[derive(Default)]
struct Entry {
    acknowledged: Content,
    /// Sent and not answered, so either may be there.
    in_doubt: Option<Content>,
}

/// One way in which the database broke its word.
#[derive(Debug, PartialEq, Eq)]
pub enum Breach {
    LostWrite { row: String, acknowledged: Content, found: Content },
    HalfRow { row: String },
    UnknownRow { row: String },
    WrongCounter { acknowledged: i64, found: i64 },
}

/// Each row has one writer, with one write in flight at most.
#[derive(Default)]
pub struct Ledger {
    rows: Mutex<BTreeMap<String, Entry>>,
}

impl Ledger {
    /// Notes a write that is about to be sent.
    pub fn begin(&self, row: &str, content: Content) -> Mutation {
        self.rows.lock().entry(row.into()).or_default().in_doubt = Some(content);
        let mutation = Mutation::new(row.to_owned());
        match content {
            None => mutation.delete_row(),
            Some(number) => {
                cells(number).fold(mutation, |row, (family, qualifier, value)| row.put(family, qualifier, value))
            }
        }
    }

    pub fn acknowledge(&self, row: &str, content: Content) {
        self.rows.lock().insert(row.into(), Entry { acknowledged: content, in_doubt: None });
    }

    /// The rows that are certain to exist, with their numbers.
    pub fn stored(&self) -> Vec<(String, u64)> {
        let rows = self.rows.lock();
        let settled = rows.iter().filter(|(_, entry)| entry.in_doubt.is_none());
        settled.filter_map(|(row, entry)| Some((row.clone(), entry.acknowledged?))).collect()
    }

    /// Compares the table with the ledger. A write in doubt that was seen, or not seen, must stay so.
    pub async fn check(&self, table: &Table) -> Result<Vec<Breach>> {
        let (mut scanner, mut found) = (table.scan(Scan::all()), BTreeMap::new());
        while let Some(row) = scanner.next().await? {
            found.insert(Printable(row.key()).to_string(), number_of_whole(&row));
        }
        let mut breaches = Vec::new();
        for (row, entry) in self.rows.lock().iter_mut() {
            match found.remove(row) {
                Some(None) => breaches.push(Breach::HalfRow { row: row.clone() }),
                content => {
                    let (found, acknowledged) = (content.flatten(), entry.acknowledged);
                    if found != acknowledged && Some(found) != entry.in_doubt {
                        breaches.push(Breach::LostWrite { row: row.clone(), acknowledged, found });
                    }
                    *entry = Entry { acknowledged: found, in_doubt: None };
                }
            }
        }
        breaches.extend(found.into_keys().map(|row| Breach::UnknownRow { row }));
        Ok(breaches)
    }
}

/// Each value starts with the number, and goes on with bytes that follow from it.
fn cells(number: u64) -> impl Iterator<Item = (&'static str, &'static str, Vec<u8>)> {
    let mut random = Rng::with_seed(number);
    let columns = FAMILIES.into_iter().flat_map(|family| QUALIFIERS.map(|qualifier| (family, qualifier)));
    columns.map(move |(family, qualifier)| {
        let mut value = number.to_be_bytes().to_vec();
        value.resize(random.usize(8..200), 0);
        random.fill(&mut value[8..]);
        (family, qualifier, value)
    })
}

/// None unless the row is exactly what one write put there.
pub fn number_of_whole(row: &Row) -> Option<u64> {
    let number = u64::from_be_bytes(*row.cells().next()?.value.first_chunk()?);
    let found = row.cells().map(|cell| (cell.family, cell.qualifier, cell.value.to_vec()));
    let written = cells(number).map(|(family, qualifier, value)| (family.as_bytes(), qualifier.as_bytes(), value));
    found.eq(written).then_some(number)
}
