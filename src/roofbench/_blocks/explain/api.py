"""The public function that explains a block."""

from typing import Unpack

from roofbench._base.errors import InputError
from roofbench._base.options import checks_option_names
from roofbench._blocks.api import deadline_from_now, time_indexed
from roofbench._blocks.explain.inquiry import explain_timing
from roofbench._blocks.explain.results import Explanation
from roofbench._blocks.settings import OPTION_NAMES, JobMaker, TimingOptions
from roofbench._code.hexcode import BlockLike
from roofbench._code.sources.block import SourceBlock


@checks_option_names(*OPTION_NAMES)
def explain(
    block: BlockLike | SourceBlock,
    *,
    workers: int | None = None,
    deadline: float | None = None,
    **options: Unpack[TimingOptions],
) -> Explanation:
    """Finds what bounds a block or loop on this core, by timing variants of it.

    The bottleneck is `unknown` if the block has no `ok` figure, or if no answer could be confirmed; `advice`
    then says why. `deadline` is the seconds for all variants, and the other options are those of
    `time_block`.
    """
    if isinstance(block, list | tuple):
        raise InputError("explain takes one block: choose one of the list, or call time_table(explain=True)")
    make_job, ends_at = JobMaker(**options), deadline_from_now(deadline)
    job = make_job(block)
    ((_, timing),) = time_indexed([(0, job)], make_job.settings, workers, ends_at=ends_at, total=1)
    return explain_timing(job, timing, workers=workers, ends_at=ends_at)
