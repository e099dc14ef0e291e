//! Cray MPICH, which crashes on a GPU's buffer unless a variable is set.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::Report;
use crate::script::Script;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let uses_cray_gpus = script.mentions("craype-accel")
        || script.mentions("cray-mpich") && script.request.shape.gpus_per_node.is_some();
    if uses_cray_gpus
        && !script.mentions("MPICH_GPU_SUPPORT_ENABLED")
        && let Some(launch) = script.working_launches().find(|it| {
            script.shape_of(it).has_several_tasks()
                && it.inner.is_none()
                && !it.launcher.is_for_one_node()
        })
    {
        report.info(
            Code::GpuAwareMpi,
            launch.line,
            "Cray MPICH crashes if the program passes it a buffer on the GPU, unless its GPU \
             support is on",
            "Link the program to the GTL library, and add: export MPICH_GPU_SUPPORT_ENABLED=1",
        );
    }
}
