//! The values of sbatch's and srun's options. Each function returns `None` for one that Slurm refuses.

use std::time::Duration;

use rankwise_model::job::parse_clock_time;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Time {
    Limited(Duration),
    Unlimited,
}

impl Time {
    pub fn limit(self) -> Option<Duration> {
        if let Self::Limited(limit) = self { Some(limit) } else { None }
    }
}

/// Reads the value of `--time`, in which a plain number counts minutes.
pub fn time(text: &str) -> Option<Time> {
    if ["-1", "infinite", "unlimited"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Some(Time::Unlimited);
    }
    let in_minutes = || text.parse::<u32>().ok()?.checked_mul(60);
    let in_days = || text.strip_suffix('-')?.parse::<u32>().ok()?.checked_mul(24 * 3600);
    Some(match parse_clock_time(text).or_else(in_minutes).or_else(in_days)? {
        0 => Time::Unlimited,
        seconds => Time::Limited(Duration::from_secs(seconds.into())),
    })
}

/// Reads a size such as that of `--mem`, in which a plain number counts mebibytes.
pub fn mebibytes(text: &str) -> Option<u64> {
    let digits = text.find(|character: char| !character.is_ascii_digit()).unwrap_or(text.len());
    let number: u64 = text[..digits].parse().ok()?;
    match text[digits..].to_ascii_lowercase().as_str() {
        "k" | "kb" => Some(number.div_ceil(1024)),
        "" | "m" | "mb" => Some(number),
        "g" | "gb" => number.checked_mul(1 << 10),
        "t" | "tb" => number.checked_mul(1 << 20),
        _ => None,
    }
}

/// The value of `--signal`, such as `B:USR1@120`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SignalRequest {
    /// The signal's name without `SIG`, such as `USR1`.
    pub name: &'static str,
    /// With `B:`, only the batch shell gets the signal. Without it, only the job's steps do.
    pub is_for_batch_shell: bool,
    /// The time between the signal and the job's time limit.
    pub ahead: Duration,
}

pub fn signal_request(text: &str) -> Option<SignalRequest> {
    let (flags, rest) = text.split_once(':').unwrap_or(("", text));
    let (signal, seconds) = rest.split_once('@').unwrap_or((rest, "60"));
    if !flags.chars().all(|flag| "BRbr".contains(flag)) {
        return None;
    }
    Some(SignalRequest {
        name: signal_name(signal)?,
        is_for_batch_shell: flags.contains(['B', 'b']),
        ahead: Duration::from_secs(seconds.parse::<u16>().ok()?.into()),
    })
}

/// Returns the name of the signal that `SIGUSR1`, `usr1` or `10` stands for on Linux.
pub fn signal_name(text: &str) -> Option<&'static str> {
    const IN_ORDER: &str = "\
        HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT \
        STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    let mut names = IN_ORDER.split_whitespace();
    if let Ok(number) = text.parse::<usize>() {
        return names.nth(number.checked_sub(1)?);
    }
    let name = text.to_ascii_uppercase();
    names.find(|&known| known == name.strip_prefix("SIG").unwrap_or(&name))
}

/// Reads the value of `--gpus` and its kin, such as `4` or `a100:2,t4:1`, and adds up the types.
pub fn gpu_count(text: &str) -> Option<u32> {
    let count = |item: &str| item.rsplit([':', '=']).next()?.parse::<u32>().ok();
    text.split(',').try_fold(0u32, |sum, item| sum.checked_add(count(item)?))
}

/// Returns the number of GPUs in a value of `--gres`, such as `gpu:a100:2,nvme:100`.
pub fn gpus_in_gres(text: &str) -> Option<u32> {
    text.split(',').try_fold(0u32, |sum, item| {
        let mut fields = item.trim_start_matches("gres/").split([':', '=']);
        let count = match (fields.next(), fields.next(), fields.next()) {
            (Some("gpu"), _, Some(count)) => count.parse().ok()?,
            // A single field is the count, or else a type of which one GPU is wanted.
            (Some("gpu"), Some(field), None) => field.parse().unwrap_or(1),
            (Some("gpu"), None, None) => 1,
            _ => 0,
        };
        sum.checked_add(count)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_numbers_count_minutes_and_mebibytes() {
        let seconds = |seconds| Some(Time::Limited(Duration::from_secs(seconds)));
        assert_eq!(
            ["15", "1:30", "1-2", "2-", "0", "UNLIMITED", "2h"].map(time),
            [
                seconds(900),
                seconds(90),
                seconds(93_600),
                seconds(172_800),
                Some(Time::Unlimited),
                Some(Time::Unlimited),
                None
            ]
        );
        assert_eq!(
            ["16", "2gb", "1K", "1.5G", "4GiB", ""].map(mebibytes),
            [Some(16), Some(2048), Some(1), None, None, None]
        );
    }

    #[test]
    fn a_signal_is_read_by_name_or_number() {
        let request = |name, is_for_batch_shell, seconds| {
            Some(SignalRequest { name, is_for_batch_shell, ahead: Duration::from_secs(seconds) })
        };
        assert_eq!(
            ["B:SIGUSR1@120", "R:15", "urg@2", "USR3", "TERM@5m"].map(signal_request),
            [
                request("USR1", true, 120),
                request("TERM", false, 60),
                request("URG", false, 2),
                None,
                None
            ]
        );
    }

    #[test]
    fn gpus_of_all_types_are_added_up() {
        assert_eq!(["4", "a100:2,t4:1", "a100"].map(gpu_count), [Some(4), Some(3), None]);
        assert_eq!(
            ["gpu", "gpu:4,nvme:100", "gpu:v100", "gpu:a100:2", "lscratch:9", "gpu:a:b"]
                .map(gpus_in_gres),
            [Some(1), Some(4), Some(1), Some(2), Some(0), None]
        );
    }
}
