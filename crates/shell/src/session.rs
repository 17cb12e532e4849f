//! The loop that reads statements, runs them and reports how they ended.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use futures::FutureExt;
use jiff::tz::TimeZone;
use staffa_client::{AdminClient, Client};
use staffa_model::{AdminCommand, ClusterStatus, Error, ErrorKind, Printable, TableInfo, TableName, meta};
use tokio::runtime::Handle;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::Instant;

use crate::arguments::{Arguments, FromValue};
use crate::commands::{self, Command, Run};
use crate::eval::{self, Host, Variables};
use crate::failure::{Failure, Result};
use crate::input::Input;
use crate::lookalike;
use crate::output::Output;
use crate::syntax::{self, Lexer};
use crate::value::Value;

/// What a Unix shell reports for a program that SIGPIPE ended.
const BROKEN_PIPE_STATUS: u8 = 141;

pub(crate) struct Session {
    pub client: Client,
    pub out: Output,
    pub zone: TimeZone,
    runtime: Handle,
    input: Box<dyn Input>,
    lexer: Lexer,
    variables: Variables,
    /// Only on a terminal: Ctrl-C ends a script as it does any program.
    interrupts: Option<Signal>,
    /// The command that is being run, or that has just failed.
    running: Option<&'static Command>,
}

impl Session {
    pub fn new(runtime: Handle, client: Client, input: Box<dyn Input>) -> Self {
        Self {
            client,
            out: Output::new(),
            zone: TimeZone::system(),
            runtime,
            input,
            lexer: Lexer::default(),
            variables: Variables::new(),
            interrupts: None,
            running: None,
        }
    }

    /// Greets the user, and makes Ctrl-C stop a command and not the shell.
    pub fn on_terminal(mut self, address: &str) -> io::Result<Self> {
        self.interrupts = Some(signal(SignalKind::interrupt())?);
        let version = env!("CARGO_PKG_VERSION");
        writeln!(io::stdout(), "Staffa {version}, connected to {address}. Type help for the commands, exit to leave.")?;
        Ok(self)
    }

    pub fn run(mut self, stop_at_error: bool) -> ExitCode {
        loop {
            let failure = match self.step().and_then(|()| self.out.flush()) {
                Ok(()) => continue,
                Err(failure) => failure,
            };
            // What was printed comes before the error. If that fails, so does the next statement's output.
            let _ = self.out.flush();
            let is_fatal = stop_at_error || matches!(failure, Failure::Input(_) | Failure::Output(_));
            let is_misused = matches!(failure, Failure::Usage(_));
            let mut message = match failure {
                Failure::Exit(status) => return status.into(),
                Failure::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    return BROKEN_PIPE_STATUS.into();
                }
                Failure::Interrupted => {
                    self.lexer.discard_line();
                    self.input.discard_waiting();
                    if self.running.is_none() {
                        continue;
                    }
                    // The terminal has echoed ^C on this line.
                    let _ = self.out.line("").and_then(|()| self.out.flush());
                    "interrupted; a change that was already sent may still take effect".into()
                }
                Failure::Output(error) => format!("cannot write the output: {error}"),
                Failure::Database(error) => error.to_string(),
                Failure::Usage(message) | Failure::Other(message) | Failure::Input(message) => message,
            };
            if let Some(script) = self.input.script_name().filter(|_| self.lexer.first_line() > 0) {
                message += &format!("\nAt line {} of {script}", self.lexer.first_line());
            }
            if let Some(command) = self.running.filter(|_| is_misused) {
                message += &format!("\nFor usage try 'help \"{}\"'", command.name);
            }
            let _ = writeln!(io::stderr(), "ERROR: {message}");
            if is_fatal {
                return ExitCode::FAILURE;
            }
        }
    }

    fn step(&mut self) -> Result {
        self.running = None;
        // A Ctrl-C that came too late for the last statement still stops the rest of its line or paste.
        self.check_interrupt()?;
        let statement =
            syntax::next_statement(&mut self.lexer, &mut *self.input, &|name| self.variables.contains_key(name));
        self.input.end_statement();
        let statement = statement?.ok_or(Failure::Exit(0))?;
        let mut variables = std::mem::take(&mut self.variables);
        let ended = eval::run(&statement, &mut variables, self);
        self.variables = variables;
        ended
    }

    /// Words the error as HBase does, and points out mistyped punctuation in the text that it quotes.
    fn explained(&mut self, error: Error, command: &str, subject: &str) -> Failure {
        let quotes_input = matches!(error.kind(), ErrorKind::InvalidArgument | ErrorKind::FamilyNotFound);
        let hint = lookalike::named_in(error.message()).filter(|_| quotes_input);
        match (self.in_hbase_words(&error, command, subject), hint) {
            (None, None) => error.into(),
            (Some(message), None) => Failure::Other(message),
            (message, Some(hint)) => {
                Failure::Other(format!("{}\n{hint}", message.unwrap_or_else(|| error.to_string())))
            }
        }
    }

    /// The errors whose words people and their scripts know. `subject` is the command's first argument.
    fn in_hbase_words(&mut self, error: &Error, command: &str, subject: &str) -> Option<String> {
        Some(match error.kind() {
            // The subject is then a user, or nothing.
            _ if matches!(command, "grant" | "revoke" | "set_quota") => return None,
            ErrorKind::TableNotFound if subject == "hbase:meta" => {
                format!("Unknown table {subject}! The catalog is {}; list_regions reads it.", meta::table_name())
            }
            ErrorKind::TableNotFound => format!("Unknown table {subject}!"),
            ErrorKind::TableExists if command == "create" => format!("Table already exists: {subject}!"),
            ErrorKind::SnapshotNotFound => format!("Unknown snapshot {subject}!"),
            // The subject is then the snapshot.
            ErrorKind::TableNotDisabled | ErrorKind::NamespaceNotFound if command.ends_with("_snapshot") => {
                return None;
            }
            ErrorKind::TableNotDisabled => format!("Table {subject} is enabled. Disable it first."),
            ErrorKind::NamespaceNotFound if command != "clone_table_schema" => {
                format!("Unknown namespace {}!", subject.split(':').next()?)
            }
            ErrorKind::FamilyNotFound => {
                let table = self.describe(&subject.parse().ok()?).ok()?;
                let families = table.schema.families().iter().map(|family| format!("{:#}:*", Printable(family.name())));
                let families = families.collect::<Vec<_>>().join(", ");
                format!("Unknown column family! Valid column names: {families}\n{error}")
            }
            _ => return None,
        })
    }

    /// Waits for the database, or for Ctrl-C. What was printed so far is shown before any real wait.
    pub fn wait<T>(&mut self, answer: impl Future<Output = staffa_model::Result<T>>) -> Result<T> {
        let Self { runtime, interrupts, out, .. } = self;
        runtime.block_on(async {
            let interrupt = async { interrupts.as_mut()?.recv().await };
            let show = async { out.flush().err() };
            tokio::select! {
                biased;
                Some(()) = interrupt => Err(Failure::Interrupted),
                answer = answer => Ok(answer?),
                Some(failure) = show => Err(failure),
            }
        })
    }

    /// Asks the master something.
    pub fn ask<T>(&mut self, question: impl AsyncFnOnce(AdminClient) -> staffa_model::Result<T>) -> Result<T> {
        self.wait(question(self.client.admin()))
    }

    pub fn execute(&mut self, command: AdminCommand) -> Result {
        self.ask(async |admin| admin.execute(command).await)
    }

    pub fn describe(&mut self, table: &TableName) -> Result<TableInfo> {
        self.ask(async |admin| admin.describe_table(table).await)
    }

    pub fn cluster(&mut self) -> Result<ClusterStatus> {
        self.ask(async |admin| admin.cluster_status().await)
    }

    /// Asks for y or n, which is the next line of the input.
    pub fn confirm(&mut self, question: &str) -> Result<bool> {
        self.out.line(format_args!("{question} (y/n)?"))?;
        self.out.flush()?;
        match self.lexer.answer(&mut *self.input)?.unwrap_or_default().trim_ascii().to_ascii_lowercase().as_slice() {
            b"y" | b"yes" => Ok(true),
            b"n" | b"no" => Ok(false),
            other => Err(Failure::Other(format!(
                "the next line must be y or n, not '{:#.64}'; nothing was done",
                Printable(other)
            ))),
        }
    }
}

impl Host for Session {
    fn command(&mut self, name: &str, values: Vec<Value>) -> Result<Value> {
        let (_, command) = commands::find(name)?;
        self.running = Some(command);
        self.out.fit(self.input.columns());
        let subject = values.first().and_then(|first| String::from_value(first.clone(), "").ok()).unwrap_or_default();
        let arguments = Arguments::new(values, command.option_names().collect());
        let started = Instant::now();
        let result = match command.run {
            Run::Local(run) | Run::Timed(run) => run(self, arguments).map(|()| Value::NoResult(name.into())),
            Run::Giving(run) => run(self, arguments),
        };
        let value = result.map_err(|failure| match failure {
            Failure::Database(error) => self.explained(error, name, &subject),
            other => other,
        })?;
        if !matches!(command.run, Run::Local(_)) {
            self.out.line(format_args!("Took {:.4} seconds", started.elapsed().as_secs_f64()))?;
        }
        self.running = None;
        Ok(value)
    }

    fn is_command(&self, name: &str) -> bool {
        commands::is_known(name)
    }

    fn is_option(&self, name: &str) -> bool {
        commands::all().flat_map(Command::option_names).any(|option| option.eq_ignore_ascii_case(name))
    }

    fn print(&mut self, text: &[u8]) -> Result {
        self.out.text(text)
    }

    fn sleep(&mut self, duration: Duration) -> Result {
        self.wait(async { tokio::time::sleep(duration).map(Ok).await })
    }

    fn check_interrupt(&mut self) -> Result {
        let pressed = self.interrupts.as_mut().and_then(|interrupts| interrupts.recv().now_or_never());
        pressed.map_or(Ok(()), |_| Err(Failure::Interrupted))
    }
}
