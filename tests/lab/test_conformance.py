# SPDX-License-Identifier: MIT
"""The conformance suite between two nodes: on the module with every kernel, on verbs, and mixed."""

import itertools

import pytest

TOKENS = itertools.count(1)
# The second can make the calls that the first makes on /dev/twinrail.
PROGRAMS = {"kernel": "twinrail-conformance", "verbs": "twinrail-conformance-internal"}
UNFENCED = ["unfenced_puts", "unfenced_puts_without_tags", "unfenced_put_that_never_comes"]
NOT_FOR_VERBS = "the_device_refuses_a_child # SKIP"


def conform(lab, *cases, user=False, program=None):
    """Runs both ends, and returns the names of the cases, all of which passed at both."""
    token = next(TOKENS)

    def run(node):
        backend = lab.options.backend_of(node)
        words = [program or PROGRAMS[backend], backend, node, f"node{1 - node}", token, *cases]
        return lab.on(node, *words, user=user, check=False, timeout=900)

    ends = lab.each(run)
    report = "\n".join(f"node{n}:\n{end.stdout}{end.stderr}" for n, end in enumerate(ends))
    print(report)
    assert [end.returncode for end in ends] == [0, 0]
    for node, end in enumerate(ends):
        on_verbs = lab.options.backend_of(node) == "verbs"
        assert "SKIP" not in (end.stdout.replace(NOT_FOR_VERBS, "") if on_verbs else end.stdout)
    passed = [
        [line.split()[2] for line in end.stdout.splitlines() if line.startswith("ok ")]
        for end in ends
    ]
    assert passed[0] == passed[1]
    return passed[0]


def test_every_case_passes(each_lab):
    passed = conform(each_lab)
    assert {"small_lengths", "bad_requests", "killed_peer", "reserved_fields"} <= set(passed)
    assert conform(each_lab, *UNFENCED, program="twinrail-conformance-internal") == UNFENCED


# It counts with seccomp traps, which User-Mode Linux returns from with another result.
@pytest.mark.lab(kernel=None)
@pytest.mark.alone
def test_a_put_makes_a_system_call_only_to_wake_the_poller(lab):
    cases = ["no_system_call_while_awake", "one_system_call_while_asleep"]
    assert conform(lab, *cases) == cases


@pytest.mark.lab(debug=True)
def test_every_case_passes_on_the_hosts_architecture(lab):
    test_every_case_passes(lab)


@pytest.mark.lab(debug=True)
def test_it_takes_no_privilege(lab):
    assert conform(lab, "around_the_stripe_threshold", user=True) == ["around_the_stripe_threshold"]


@pytest.mark.lab(kernel="uml", backend="verbs")
def test_every_case_passes_on_verbs(lab):
    test_every_case_passes(lab)
    assert conform(lab, "around_the_stripe_threshold", user=True) == ["around_the_stripe_threshold"]


@pytest.mark.lab(kernel="uml", backend="kernel,verbs")
def test_every_case_passes_between_the_module_and_verbs(lab):
    test_every_case_passes(lab)
