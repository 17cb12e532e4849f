//! Plays the scripts in `scripts/` against the state machine.
//!
//! A line is a command, a `#` comment, or `=>` and what the last command must print. A server is a letter, and a region
//! is a number, with `@` and its server where meta has one. `ok`, `away` and `damaged` are how an open ends.

use std::collections::BTreeMap;
use std::time::Duration;

use staffa_model::{Error, ErrorKind, KeyRange, LogId, RegionId, RegionInfo, RegionLocation, ServerInfo, TableId};
use tokio::time::Instant;

use super::machine::{Attempt, Event, Machine, State};

struct Player {
    machine: Machine,
    now: Instant,
    live: Vec<ServerInfo>,
    attempts: Vec<Attempt>,
}

fn server(name: &str) -> ServerInfo {
    ServerInfo { log: LogId(name.as_bytes()[0].into()), address: name.into() }
}

fn id(text: &str) -> RegionId {
    RegionId(text.parse().unwrap())
}

fn location(text: &str) -> RegionLocation {
    let (region, at) = text.split_once('@').map_or((text, None), |(region, at)| (region, Some(server(at))));
    let region =
        RegionInfo { id: id(region), table: "t".parse().unwrap(), table_id: TableId(2), range: KeyRange::all() };
    RegionLocation { region, server: at }
}

fn failure(word: &str) -> Option<Error> {
    match word {
        "ok" => None,
        "away" => Some(ErrorKind::Unavailable.error(word)),
        "damaged" => Some(ErrorKind::Corrupt.error(word)),
        _ => panic!("{word} is no outcome"),
    }
}

fn ms(text: &str) -> Duration {
    Duration::from_millis(text.parse().unwrap())
}

impl Player {
    fn run(&mut self, words: &[&str]) -> Vec<String> {
        let event = match *words {
            ["servers", ref names @ ..] => {
                self.live = names.iter().copied().map(server).collect();
                Event::Servers(self.live.clone())
            }
            ["table", ref regions @ ..] => {
                Event::Table("t".parse().unwrap(), regions.iter().copied().map(location).collect())
            }
            ["located", region] => Event::Regions(vec![location(region)], Vec::new()),
            ["heartbeat", name, age, ref regions @ ..] => {
                let held = BTreeMap::from([(server(name), regions.iter().copied().map(id).collect())]);
                Event::Heartbeats { asked: self.now - ms(age.strip_prefix("age=").unwrap()), held }
            }
            ["move", region] => Event::MoveBegan(id(region)),
            ["outcome", region, how] => Event::Outcome(id(region), failure(how)),
            ["end", attempt, how] => {
                let attempt = &self.attempts[attempt.strip_prefix('#').unwrap().parse::<usize>().unwrap() - 1];
                Event::AttemptEnded(attempt.clone(), failure(how))
            }
            ["wait", time] => {
                self.now += ms(time);
                return Vec::new();
            }
            ["tick"] => return self.tick(),
            ["show"] => return self.machine.regions().map(|(location, state)| self.show(location, state)).collect(),
            _ => panic!("{words:?} is no command"),
        };
        self.machine.step(event, self.now);
        Vec::new()
    }

    fn tick(&mut self) -> Vec<String> {
        let attempts = self.machine.tick(&self.live, self.now);
        self.attempts.extend(attempts.clone());
        let line = |it: &Attempt| format!("#{} opens {} on {}", it.number, it.location.region.id.0, it.target.address);
        attempts.iter().map(line).collect()
    }

    fn show(&self, RegionLocation { region, server }: &RegionLocation, state: &State) -> String {
        let name = match state {
            State::Open { .. } => "open".into(),
            State::Moving => "moving".into(),
            State::Opening { .. } => "opening".into(),
            State::Unassigned { retry_at, .. } => format!("unassigned for {:?}", retry_at.duration_since(self.now)),
        };
        let at = server.as_ref().map(|server| format!("@{}", server.address)).unwrap_or_default();
        let cause = state.cause().map(|cause| format!(": {cause}")).unwrap_or_default();
        format!("{}{at} {name}{cause}", region.id.0)
    }
}

#[test]
fn every_script_plays_as_written() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/assignment/scripts");
    let paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let script = std::fs::read_to_string(&path).unwrap();
        let now = Instant::now() + Duration::from_secs(60);
        let mut player = Player { machine: Machine::default(), now, live: Vec::new(), attempts: Vec::new() };
        let mut lines =
            (1..).zip(script.lines()).filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).peekable();
        while let Some((number, command)) = lines.next() {
            let printed = player.run(&command.split(' ').collect::<Vec<_>>());
            let expected = std::iter::from_fn(|| lines.next_if(|(_, line)| line.starts_with("=> ")));
            assert_eq!(printed, Vec::from_iter(expected.map(|(_, line)| &line[3..])), "{}:{number}", path.display());
        }
    }
}
