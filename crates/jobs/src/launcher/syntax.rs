//! Finds the program in a launcher's command line that the user has written.
//!
//! A mistake here would break a command that works. So the tables have only options that are known to
//! work with a wrapper before the program, and a line with any other option is left alone.

/// The options of one launcher, without their dashes and separated by spaces.
#[derive(Debug)]
pub struct LauncherSyntax {
    flags: &'static str,
    with_value: &'static str,
    /// These options take a name and a value, as `--mca` does.
    with_two_values: &'static str,
    /// These options take a value that can name hosts outside any allocation.
    with_hosts: &'static str,
    /// A short option may be joined to its value, as in `-n4`.
    joins_short_values: bool,
}

impl LauncherSyntax {
    pub(super) const SRUN: Self = Self {
        flags: "E O Q X l s u v K k I exact exclusive overlap overcommit oversubscribe label quiet \
                unbuffered verbose kill-on-bad-exit no-kill immediate preserve-env propagate whole",
        with_value: "n N c G t J m C w x r p A q o e i D W ntasks nodes cpus-per-task ntasks-per-node \
                     ntasks-per-socket ntasks-per-core ntasks-per-gpu threads-per-core gpus gres \
                     gpus-per-node gpus-per-task cpus-per-gpu gpu-bind gpu-freq cpu-bind cpu_bind \
                     cpu-freq mem-bind hint distribution mem mem-per-cpu mem-per-gpu mpi network time \
                     job-name constraint nodelist exclude relative partition account qos output \
                     error input chdir wait",
        with_two_values: "",
        with_hosts: "",
        joins_short_values: true,
    };

    pub const OPEN_MPI: Self = Self {
        flags: "q v quiet verbose oversubscribe allow-run-as-root report-bindings display-map \
                use-hwthread-cpus pernode tag-output timestamp-output",
        with_value: "n np c N npernode npersocket map-by rank-by bind-to cpu-set cpu-list x stdin \
                     wdir timeout",
        with_two_values: "mca gmca prtemca pmixmca",
        with_hosts: "H host hostfile machinefile rankfile",
        joins_short_values: false,
    };

    /// The mpirun of MPICH and of Intel MPI.
    pub const HYDRA: Self = Self {
        flags: "l prepend-rank genvall envall print-all-exitcodes print-rank-map",
        with_value: "n np ppn perhost bind-to map-by membind iface wdir launcher bootstrap",
        with_two_values: "genv env",
        with_hosts: "f hosts host hostfile machinefile",
        joins_short_values: false,
    };

    /// Returns the program's position among the launcher's `arguments`. Outside an allocation, other
    /// hosts may not see this one's files, so a line that names hosts is left alone there.
    pub fn program_position(&self, arguments: &[String], is_in_allocation: bool) -> Option<usize> {
        // A lone colon starts another program, and a supervisor reads two as an escaped one.
        if arguments.iter().any(|argument| argument == ":" || argument.starts_with("::")) {
            return None;
        }
        let mut position = 0;
        while arguments.get(position)?.starts_with('-') {
            position += self.length_of_option(&arguments[position..], is_in_allocation)?;
        }
        Some(position)
    }

    /// Returns how many arguments the first option takes up, itself included.
    pub fn length_of_option(&self, arguments: &[String], is_in_allocation: bool) -> Option<usize> {
        let option = arguments.first()?;
        let word = option.trim_start_matches('-');
        let (name, value) = if self.joins_short_values && !option.starts_with("--") {
            let (letter, rest) = word.split_at_checked(1)?;
            (letter, Some(rest).filter(|rest| !rest.is_empty()))
        } else {
            word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)))
        };
        let is_among = |names: &str| names.split_whitespace().any(|known| known == name);
        if is_among(self.with_value) || is_in_allocation && is_among(self.with_hosts) {
            Some(if value.is_some() { 1 } else { 2 })
        } else if is_among(self.with_two_values) && value.is_none() {
            // Hydra also takes `-genv NAME=VALUE`.
            Some(if arguments.get(1)?.contains('=') { 2 } else { 3 })
        } else if name == "export" {
            value.is_some_and(|list| list.split(',').next() == Some("ALL")).then_some(1)
        } else {
            // `-K1` is a flag with its optional value, but `-ln 4` is two options.
            let is_cluster = name.len() == 1 && value.is_some_and(|it| it.parse::<u32>().is_err());
            (is_among(self.flags) && !is_cluster).then_some(1)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(syntax: &LauncherSyntax, line: &str, is_in_allocation: bool) -> Option<String> {
        let arguments = shell_words::split(line).unwrap();
        syntax.program_position(&arguments, is_in_allocation).map(|at| arguments[at].clone())
    }

    #[test]
    fn the_program_follows_the_options_and_their_values() {
        for (syntax, line) in [
            (LauncherSyntax::SRUN, "app -n 4"),
            (LauncherSyntax::SRUN, "-n4 -c 8 -J python -p test -K1 app"),
            (LauncherSyntax::SRUN, "--ntasks 4 --mpi=pmix --exclusive=user --export=ALL,A=1 app"),
            (LauncherSyntax::OPEN_MPI, "-np 4 --mca plm_rsh_agent ssh -x A=1 --host n1,n2 app"),
            (LauncherSyntax::HYDRA, "-genv A 1 -genv B=2 -ppn 2 -l app"),
        ] {
            assert_eq!(program(&syntax, line, true).as_deref(), Some("app"), "{line}");
        }
    }

    #[test]
    fn a_line_that_a_wrapper_could_break_is_left_alone() {
        for (syntax, line) in [
            (LauncherSyntax::SRUN, "-n 4"),
            (LauncherSyntax::SRUN, "--multi-prog ranks.conf"),
            (LauncherSyntax::SRUN, "--container-image=ubuntu app"),
            (LauncherSyntax::SRUN, "--export=NONE app"),
            (LauncherSyntax::SRUN, "-ln 4 app"),
            (LauncherSyntax::OPEN_MPI, "-n 1 app : -n 3 worker"),
            (LauncherSyntax::OPEN_MPI, "--host a,b app"),
            (LauncherSyntax::HYDRA, "-genvnone app"),
        ] {
            assert_eq!(program(&syntax, line, false), None, "{line}");
        }
    }
}
