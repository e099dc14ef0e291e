//! Tells from the name of an option or a variable whether its value can be a secret.

/// A name that has one of these words anywhere is that of a secret, as `SECRET_KEY_BASE` is.
const ALWAYS_SECRET: [&str; 6] =
    ["password", "passwd", "passphrase", "secret", "credential", "credentials"];

/// A name that ends in one of these words says where a secret is, as `--password-file` does.
const LOCATIONS: [&str; 5] = ["file", "path", "dir", "name", "env"];

/// These endings mark a secret also without a separator, as in `--hftoken`.
const SECRET_ENDINGS: [&str; 5] = ["token", "apikey", "accesskey", "secretkey", "privatekey"];

/// These words have other meanings too: `--sig` may be a sigma, and `--pat` a pattern.
const AMBIGUOUS_LAST_WORDS: [&str; 11] =
    ["key", "keys", "pass", "pw", "pwd", "pat", "jwt", "auth", "authorization", "cookie", "sig"];

/// After these words, a token is a piece of text, a key is a column, and a pass is an iteration.
const HARMLESS_QUALIFIERS: [&str; 34] = [
    "bos", "eos", "pad", "unk", "mask", "sep", "cls", "special", "start", "stop", "end", "first",
    "next", "per", "max", "min", "num", "sort", "group", "cache", "metric", "text", "label",
    "input", "output", "target", "prompt", "image", "json", "primary", "prng", "rng", "forward",
    "backward",
];

const SWITCHES: [&str; 8] = ["true", "false", "yes", "no", "on", "off", "none", "null"];

/// A whole number with more digits than this may be a PIN.
const MAX_COUNT_DIGITS: usize = 5;

/// The likelihood, judged by a name, that its value is a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Secrecy {
    Public,
    Ambiguous,
    Secret,
}

impl Secrecy {
    /// Decides whether to mask a value. One in doubt is masked, which costs less than a leak.
    pub(super) fn hides(self, value: &str) -> bool {
        // The value of a sweep's option is a list.
        let mut values = value.trim_matches(['"', '\'']).split(',');
        match self {
            Self::Public => false,
            Self::Ambiguous => !values.all(|value| is_switch(value) || is_numeric_setting(value)),
            Self::Secret => !values.all(is_switch),
        }
    }
}

fn is_switch(value: &str) -> bool {
    SWITCHES.iter().any(|switch| value.eq_ignore_ascii_case(switch))
}

/// Checks for a number or a range, such as `1e-3` or `1-16:4`.
fn is_numeric_setting(value: &str) -> bool {
    let is_count = |part: &str| part.len() <= MAX_COUNT_DIGITS && part.parse::<u32>().is_ok();
    let is_fraction = value.contains(['.', '-']) && value.parse::<f64>().is_ok();
    is_fraction || value.splitn(3, ['-', ':']).all(is_count)
}

pub(super) fn secrecy(name: &str) -> Secrecy {
    let mut words = words(name);
    // `HF_TOKEN_2` and `--token-value` hold what `HF_TOKEN` and `--token` do.
    while words.last().is_some_and(|last| last == "value" || last.parse::<u32>().is_ok()) {
        words.pop();
    }
    let Some((last, earlier)) = words.split_last() else { return Secrecy::Public };
    if LOCATIONS.contains(&last.as_str()) {
        return Secrecy::Public;
    }
    if words.iter().any(|word| ALWAYS_SECRET.iter().any(|secret| word.ends_with(secret))) {
        return Secrecy::Secret;
    }
    let is_harmless =
        earlier.last().is_some_and(|qualifier| HARMLESS_QUALIFIERS.contains(&qualifier.as_str()));
    if is_harmless {
        Secrecy::Public
    } else if SECRET_ENDINGS.iter().any(|ending| last.ends_with(ending))
        || words.ends_with(&["api".to_owned(), "key".to_owned()])
    {
        Secrecy::Secret
    } else if AMBIGUOUS_LAST_WORDS.contains(&last.as_str()) {
        Secrecy::Ambiguous
    } else {
        Secrecy::Public
    }
}

/// Splits `api-key`, `API_KEY` and `apiKey` alike into lowercase words.
fn words(name: &str) -> Vec<String> {
    let parts = name.split(|c: char| !c.is_ascii_alphanumeric());
    let humps = parts.flat_map(|part| {
        part.as_bytes().chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase()))
    });
    humps.map(|word| String::from_utf8_lossy(word).to_ascii_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_secret_however_their_names_are_written() {
        let names = "--token --api-key --apikey --apiKey -password HF_TOKEN HF_TOKEN_2 PGPASSWORD \
                     WANDB_API_KEY AWS_SECRET_ACCESS_KEY SECRET_KEY_BASE --client-secret DB_PASS \
                     SLURM_JWT +logger.wandb.key --hftoken --token-value Authorization";
        for name in names.split_whitespace() {
            assert!(secrecy(name).hides("abc"), "{name}");
        }
    }

    #[test]
    fn the_tokens_and_keys_of_machine_learning_are_not() {
        let names = "--max-tokens --tokenizer --max_new_tokens --eos-token --pad_token_id tokens \
                     --ms-per-token --sort-key --text_key --password-file --passes --monkey -- 2";
        for name in names.split_whitespace() {
            assert_eq!(secrecy(name), Secrecy::Public, "{name}");
        }
    }

    #[test]
    fn a_number_after_an_ambiguous_name_is_a_setting_and_so_is_any_switch() {
        let hides = |(name, value)| secrecy(name).hides(value);
        let settings = [("sig", "0.1,1e-3"), ("--pass", "1-16:4"), ("--use-token", "True")];
        assert_eq!(settings.map(hides), [false; 3]);
        let secrets =
            [("DB_PASS", "493817"), ("--api-key", "12"), ("--key", "1234-5678-9012-3456")];
        assert_eq!(secrets.map(hides), [true; 3]);
    }
}
