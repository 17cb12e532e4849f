//! Each object of a stored sample, damaged in turn.

use std::collections::BTreeSet;

use staffa_master::{Impact, verify};
use staffa_model::KeyRange;

use crate::formats::{bucket_of, objects_of, read_whole};
use crate::harness::name;

const SAMPLE: &str = "v1-full";

fn kind_of(path: &str) -> &str {
    match path.split('/').collect::<Vec<_>>()[..] {
        ["wal", _, part @ ("head" | "split"), ..] => part,
        [top, ..] => top,
        [] => path,
    }
}

#[tokio::test(start_paused = true)]
async fn a_flipped_bit_is_named_and_never_gives_a_wrong_answer() {
    let (sound, mut felt) = (objects_of(SAMPLE), BTreeSet::new());
    for (number, (path, bytes)) in sound.iter().enumerate() {
        for at in [number % 6, bytes.len() / 3, bytes.len() * 2 / 3, bytes.len() - 1] {
            let mut objects = sound.clone();
            objects.get_mut(path).unwrap()[at] ^= 1 << (number % 8);
            let bucket = bucket_of(objects).await;
            let damage = verify(&bucket).await.unwrap().damage;
            let is_named = |error: &staffa_model::Error| error.message().contains(path);
            assert!(damage.iter().all(|damage| is_named(&damage.error)), "{path} at {at}: {damage:?}");
            // Some objects, and some parts of files, are needed by no read.
            if let Err(error) = read_whole(SAMPLE, bucket).await {
                assert!(is_named(&error) && !damage.is_empty(), "{path} at {at}: {error}; {damage:?}");
                felt.insert(kind_of(path));
            }
        }
    }
    assert_eq!(felt, sound.keys().map(|path| kind_of(path)).collect());
}

#[tokio::test(start_paused = true)]
async fn a_missing_file_is_reported_with_the_keys_of_every_table_and_snapshot_that_has_it() {
    let (sound, mut impacts) = (objects_of(SAMPLE), Vec::new());
    assert!(verify(&bucket_of(sound.clone()).await).await.unwrap().damage.is_empty());
    for path in sound.keys().filter(|path| kind_of(path) == "files") {
        let mut objects = sound.clone();
        objects.remove(path);
        for damage in verify(&bucket_of(objects).await).await.unwrap().damage {
            assert_eq!(damage.path.as_ref(), path);
            impacts.push(damage.impacts);
        }
    }
    let keys = KeyRange::new("row15", "row19\0");
    let both = [Impact::Table(name("n:t"), keys.clone()), Impact::Snapshot("kept".parse().unwrap(), name("n:t"), keys)];
    assert_eq!(impacts.iter().filter(|found| **found == both).count(), 3, "{impacts:#?}");
}
