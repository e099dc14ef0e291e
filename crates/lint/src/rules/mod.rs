//! The rules. Each file has one, or a few that look at the same thing.

mod array_outruns_list;
mod bad_directive;
mod broken_line;
mod cache_in_home;
mod cluster_limits;
mod conflicting_options;
mod cpus_not_inherited;
mod early_expansion;
mod fixed_gpus;
mod gpu_aware_mpi;
mod gpu_choice;
mod ignored_directive;
mod launch_too_large;
mod launch_too_small;
mod literal_variable;
mod lost_environment;
mod lost_exit_status;
mod lost_results;
mod lost_signal;
mod missing_file;
mod missing_wait;
mod misspelt_variable;
mod multiplied_launch;
mod no_launcher;
mod node_launcher;
mod not_an_array;
mod not_understood;
mod output_files;
mod overridden_directive;
mod poor_placement;
mod refused_script;
mod scattered_cores;
mod script_directory;
mod stray_redirection;
mod surviving_ranks;
mod suspicious_unit;
mod too_many_threads;
mod unexpanded_directive;
mod unexported_variable;
mod unknown_option;
mod unquoted_assignment;
mod unset_variable;

use crate::context::Context;
use crate::report::Report;
use crate::script::Script;

type Rule = fn(&Script, &Context, &mut Report);

pub(crate) const ALL: &[Rule] = &[
    array_outruns_list::check,
    bad_directive::check,
    broken_line::check,
    cache_in_home::check,
    cluster_limits::check,
    conflicting_options::check,
    cpus_not_inherited::check,
    early_expansion::check,
    fixed_gpus::check,
    gpu_aware_mpi::check,
    gpu_choice::check,
    ignored_directive::check,
    launch_too_large::check,
    launch_too_small::check,
    literal_variable::check,
    lost_environment::check,
    lost_exit_status::check,
    lost_results::check,
    lost_signal::check,
    missing_file::check,
    missing_wait::check,
    misspelt_variable::check,
    multiplied_launch::check,
    no_launcher::check,
    node_launcher::check,
    not_an_array::check,
    not_understood::check,
    output_files::check,
    overridden_directive::check,
    poor_placement::check,
    refused_script::check,
    scattered_cores::check,
    script_directory::check,
    stray_redirection::check,
    surviving_ranks::check,
    suspicious_unit::check,
    too_many_threads::check,
    unexpanded_directive::check,
    unexported_variable::check,
    unknown_option::check,
    unquoted_assignment::check,
    unset_variable::check,
];
