//! `staffa shell` on a pseudo-terminal.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};
use staffa_client::Mutation;
use staffa_e2e::{Process, Server, Signal, staffa_binary, tool};
use tokio::time::{Instant, sleep};

const PATIENCE: Duration = Duration::from_secs(60);
const PROMPT: &str = ":0> ";
const UP: &str = "\x1B[A";
const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";

struct Terminal {
    shell: Process,
    keyboard_and_screen: File,
    unread: String,
}

impl Terminal {
    /// A shell at its prompt, in a window 80 wide, with the server's scratch folder as its home.
    async fn open(server: &Server) -> Result<Self> {
        let ours = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        pty::grantpt(&ours)?;
        pty::unlockpt(&ours)?;
        tcsetwinsize(&ours, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 })?;
        rustix::io::ioctl_fionbio(&ours, true)?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let theirs = rustix::fs::open(pty::ptsname(&ours, [])?, flags, Mode::empty())?;

        // Only a controlling terminal turns Ctrl-C into a signal.
        let mut command = Command::new(tool("setsid")?);
        command.arg("--ctty").arg(staffa_binary()?).args(["shell", "--connect", server.address()]);
        command.env_clear().env("TERM", "xterm").env("TZ", "UTC").env("HOME", server.scratch_dir());
        let shell = Process::spawn(command.stdin(theirs.try_clone()?).stdout(theirs.try_clone()?).stderr(theirs))?;
        let mut terminal = Self { shell, keyboard_and_screen: ours.into(), unread: String::new() };
        terminal.until(PROMPT).await?;
        Ok(terminal)
    }

    fn press(&mut self, keys: &str) -> Result<()> {
        Ok(self.keyboard_and_screen.write_all(keys.as_bytes())?)
    }

    /// What the shell shows from now up to and including `text`.
    async fn until(&mut self, text: &str) -> Result<String> {
        let (deadline, mut bytes) = (Instant::now() + PATIENCE, [0; 4096]);
        loop {
            if let Some(at) = self.unread.find(text) {
                return Ok(self.unread.drain(..at + text.len()).collect());
            }
            ensure!(Instant::now() < deadline, "{text:?} never came after {:?}", self.unread);
            match self.keyboard_and_screen.read(&mut bytes) {
                Ok(count) => self.unread += &String::from_utf8_lossy(&bytes[..count]).replace('\r', ""),
                Err(error) if error.kind() == ErrorKind::WouldBlock => sleep(Duration::from_millis(2)).await,
                Err(error) => bail!("{error}, waiting for {text:?} after {:?}", self.unread),
            }
        }
    }

    /// Presses keys, waits for `text` and then for the next prompt, and gives all that was shown.
    async fn expect(&mut self, keys: &str, text: &str) -> Result<String> {
        self.press(keys)?;
        Ok(self.until(text).await? + &self.until(PROMPT).await?)
    }
}

#[tokio::test]
async fn tab_completes_commands_tables_families_and_options() -> Result<()> {
    let server = Server::start().await?;
    server.shell("create 'readings', 'sensor', 'meta'; put 'readings', 'r', 'meta:q', 'other'").await?.success()?;
    let mut terminal = Terminal::open(&server).await?;
    terminal.expect("app\t 'rea\t', 'r', 'sen\t:q', 'warm'\r", "CURRENT VALUE = warm").await?;
    let shown = terminal.expect("sca\t 'rea\t', COLUMNS\t'se\t'\r", "1 row(s)").await?;
    assert!(shown.contains("column=sensor:q") && !shown.contains("column=meta:q"), "{shown}");
    terminal.expect("help 'major\t'\r", "major_compact: ").await?;
    terminal.expect("splitormerge_e\t 'M\t'\r", "\ntrue\n").await?;
    let shown = terminal.expect("mov\t 'readings,\t', '\t'\r", "Took ").await?;
    assert!(!shown.contains("ERROR"), "{shown}");
    Ok(())
}

#[tokio::test]
async fn a_statement_of_many_lines_is_one_entry_of_a_history_that_lasts() -> Result<()> {
    let server = Server::start().await?;
    let mut terminal = Terminal::open(&server).await?;
    terminal.expect("create 't', 'f'\r", "Created table t").await?;
    terminal.press("incr 't', 'r',\r")?;
    terminal.until("staffa:002:1* ").await?;
    terminal.expect("'f:n', 5\r", "COUNTER VALUE = 5").await?;
    terminal.expect(&format!("{UP}\r"), "COUNTER VALUE = 10").await?;
    terminal.press(CTRL_D)?;
    assert!(terminal.shell.wait().await?.success());

    let mut terminal = Terminal::open(&server).await?;
    terminal.expect(&format!("{UP}\r"), "COUNTER VALUE = 15").await?;
    terminal.press("exit\r")?;
    assert!(terminal.shell.wait().await?.success());
    Ok(())
}

#[tokio::test]
async fn a_paste_runs_every_line_and_answers_fit_the_window() -> Result<()> {
    let server = Server::start().await?;
    let mut terminal = Terminal::open(&server).await?;
    let paste = "\x1B[200~create 't', 'f'\rnonsense\rput 't', 'r', 'f:q', '0123456789', 1\rscan 't'\x1B[201~\r";
    let shown = terminal.expect(paste, "1 row(s)").await?;
    let table = "ROW                   COLUMN+CELL
 r                    column=f:q, timestamp=1970-01-01T00:00:00.001, value=01234
                      56789
";
    assert!(shown.contains("ERROR: there is no command called nonsense") && shown.contains(table), "{shown}");
    Ok(())
}

#[tokio::test]
async fn ctrl_c_stops_a_statement_a_scan_or_a_wait_and_not_the_shell() -> Result<()> {
    let mut server = Server::start().await?;
    server.shell("create 't', 'f'").await?.success()?;
    let rows = (0..5000).map(|row| Mutation::new(format!("row{row:04}")).put("f", "q", "v".repeat(100)));
    server.client().await?.table("t".parse()?).batch(rows).await?;
    let mut terminal = Terminal::open(&server).await?;

    terminal.press("deleteall 't', {ROWPREFIXFILTER =>\r")?;
    terminal.until(":1* ").await?;
    terminal.press(CTRL_C)?;
    terminal.until(PROMPT).await?;

    // The scan cannot end by itself, since nobody reads the screen.
    terminal.press("scan 't'\r")?;
    terminal.until("row0000").await?;
    let shown = terminal.expect(CTRL_C, "ERROR: interrupted").await?;
    assert!(!shown.contains("row4999"));

    server.process()?.signal(Signal::STOP)?;
    terminal.press("help 'count'; count 't'\r")?;
    terminal.until("Options:").await?;
    assert!(!terminal.expect(CTRL_C, "^C").await?.contains("timed out"));
    server.process()?.signal(Signal::CONT)?;

    terminal.expect("count 't'\r", "5000 row(s)").await?;
    Ok(())
}
