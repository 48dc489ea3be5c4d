//! The one error type of the core.

use std::fmt;

/// Why a call did not finish.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Error {
    /// Bad input or damaged data. The message names the cause.
    Invalid(String),
    /// An allocation was refused.
    OutOfMemory {
        /// The size asked for.
        bytes: usize,
    },
    /// The caller asked to stop.
    Interrupted,
}

/// The result of any fallible call in the core.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// An [`Error::Invalid`] with this message.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(message) => f.write_str(message),
            Self::OutOfMemory { bytes } => write!(f, "cannot allocate {bytes} bytes"),
            Self::Interrupted => f.write_str("interrupted"),
        }
    }
}

impl std::error::Error for Error {}

/// The choice that `name` stands for, or an error that names the argument and lists the choices.
pub fn choose<T: Copy>(argument: &str, name: &str, choices: &[(&str, T)]) -> Result<T> {
    let found = choices.iter().find(|choice| choice.0 == name);
    found.map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<_> = choices
            .iter()
            .map(|choice| format!("'{}'", choice.0))
            .collect();
        let names = names.join(", ");
        Error::invalid(format!("{argument} must be one of {names}; got '{name}'"))
    })
}
