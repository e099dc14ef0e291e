#!/bin/bash
# Runs `rankwise check` with the given options, and drains this node if it fails.
#
# The exit status is 10 if the node has failed. No mistake in this script or in its settings gives
# that status, so a mistake that reaches all nodes drains none.

options=()
# shellcheck source-path=SCRIPTDIR source=settings.sh
source "${0%/*}/settings.sh"

line=$(rankwise check "$@" "${options[@]}")
status=$?
if ((status == 0)); then
    # A GPU that could not be tested, or a warning, drains nothing but should leave a trace.
    if [[ $line != *' pass'* || $line == *'; warnings: '* ]]; then
        logger --tag rankwise "$line"
    fi
    exit 0
elif ((status != 1)) || [[ $line != *' FAIL'* ]]; then
    logger --tag rankwise "check gave no verdict and exited with $status, so the node is left as it is"
    exit 0
fi

logger --tag rankwise "$line"
# The reason of a node that is drained already may be an administrator's own.
if ! scontrol show node "$SLURMD_NODENAME" | grep --quiet --extended-regexp '^ *State=\S*DRAIN'; then
    scontrol update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="$line"
fi
exit 10
