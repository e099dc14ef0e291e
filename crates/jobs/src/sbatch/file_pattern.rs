//! The patterns of `--output`, `--error` and `--input`, such as `logs/%x-%3a.out`.

use rankwise_model::env::Env;

/// Slurm pads a number to at most this many digits.
const MAX_WIDTH: usize = 10;
/// This is what `%a` gives in a job that is no array.
const NO_ARRAY_INDEX: &str = "4294967294";

/// Returns the file that Slurm would open for a batch script with this environment on `host`.
pub fn expand_file_pattern(pattern: &str, env: &Env, host: &str) -> String {
    if pattern.contains('\\') {
        return pattern
            .split("\\\\")
            .map(|part| part.replace('\\', ""))
            .collect::<Vec<_>>()
            .join("\\");
    }
    let job_id = env.get("SLURM_JOB_ID").unwrap_or("0");
    let index = env.get("SLURM_ARRAY_TASK_ID").unwrap_or(NO_ARRAY_INDEX);
    let mut name = String::new();
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('%') {
        name += before;
        let symbol = after.trim_start_matches(|character: char| character.is_ascii_digit());
        let width = after[..after.len() - symbol.len()].parse().unwrap_or(0).min(MAX_WIDTH);
        let number = |digits: &str| format!("{digits:0>width$}");
        let replacement = match symbol.chars().next() {
            Some('%') => "%".to_owned(),
            Some('j' | 'J') => number(job_id),
            Some('A') => number(env.get("SLURM_ARRAY_JOB_ID").unwrap_or(job_id)),
            Some('a') => number(index),
            Some('b') => number(&index[index.len() - 1..]),
            Some('n' | 't') => number("0"),
            Some('r') => number(env.get("SLURM_RESTART_COUNT").unwrap_or("0")),
            Some('s') => "batch".to_owned(),
            Some('N') => host.split('.').next().unwrap_or(host).to_owned(),
            Some('u') => env.get("USER").unwrap_or_default().to_owned(),
            Some('x') => env.get("SLURM_JOB_NAME").unwrap_or_default().to_owned(),
            _ => {
                name.push('%');
                rest = after;
                continue;
            }
        };
        name += &replacement;
        rest = &symbol[1..];
    }
    name + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_are_replaced_as_slurm_does() {
        let env = Env::from_iter([
            ("SLURM_JOB_ID", "128"),
            ("SLURM_ARRAY_TASK_ID", "17"),
            ("SLURM_JOB_NAME", "melt"),
        ]);
        for (pattern, name) in [
            ("logs/%x-%A_%3a.%N", "logs/melt-128_017.n1"),
            ("%99j %b 100%% %é %", "0000000128 7 100% %é %"),
            (r"a\%j", "a%j"),
        ] {
            assert_eq!(expand_file_pattern(pattern, &env, "n1.cluster"), name);
        }
    }
}
