"""One row of an audit, opened: its findings, its launch's pictures, and where it leads."""

import streamlit as st

from gridstride.explore.audit.causes import CAUSES, Site
from gridstride.explore.audit.inputs import regrid_lines, workload_of
from gridstride.explore.audit.judging import Kernel
from gridstride.explore.report.audit import caller_row, finding_words, launch_words, resource_words
from gridstride.explore.report.plots.limits import last_waves_figure
from gridstride.explore.report.plots.waves import occupancy_figure
from gridstride.kernels.errors import printable
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.cards import CARDS, DEFAULT_CARD, GpuSpec, card_name, card_named
from gridstride.kernels.units import counted, format_latency
from gridstride.pages.widgets.charts import chart
from gridstride.pages.widgets.display import captions, plain
from gridstride.pages.widgets.handover import open_in, open_in_limits

_MOST_SITES = 50


def audited_kernel(kernel: Kernel) -> None:
    for each in kernel.findings:
        head, _, rest = finding_words(each).partition(". ")
        st.markdown(f"**{plain(head)}.** {plain(rest)}")
    if not kernel.findings:
        st.markdown(f"No finding. Its time counts under “{CAUSES[kernel.usual_cause]}”.")
    sites = list(dict.fromkeys([*(x.site for x in kernel.findings), *kernel.sites[:_MOST_SITES]]))
    site = sites[0]
    if sites[1:]:
        label, key = f"Its launches, of {len(kernel.sites):,} kinds", f"audit.site.{id(kernel)}"
        site = sites[st.selectbox(label, range(len(sites)), 0, lambda n: _words(sites[n], n), key)]
    about = [resource_words(site.launch), *caller_row(site).values()]
    captions([" · ".join(filter(None, about))])
    _leads(site)
    if (held := site.prediction) and held.ok:
        left, right = st.columns(2, gap="medium")
        with left:
            chart(last_waves_figure(held), "waves", "The last waves", held.waves_line)
        with right:
            chart(
                occupancy_figure(held.occupancy), "occupancy", "Occupancy", held.occupancy.summary
            )
    st.markdown("**Regrid this call**, on a GPU")
    st.code(regrid_lines(site.caller, kernel.name), "python", height="content")
    with st.expander("Its full name"):
        st.code(printable(kernel.name[:5000]), None, wrap_lines=True)


def _words(site: Site, number: int) -> str:
    took = f"{counted(site.launches, 'launch')} of {format_latency(site.total_us / site.launches)}"
    parts = [launch_words(site.launch), took, caller_row(site)["shapes"]]
    return f"{number + 1}. {' · '.join(filter(None, parts))}"


def _leads(site: Site) -> None:
    card = _as_named(site.gpu)
    with st.container(horizontal=True):
        if site.probe and site.gpu and st.button("Open in Launch limits"):
            open_in_limits(site.probe, card)
        if workload := workload_of(site.caller, site.launch.name):
            for page in ("explore", "tune"):
                if st.button(f"Open in {page.capitalize()}"):
                    open_in(page, workload, KernelChoice("after"), card)


def _as_named(gpu: GpuSpec | None) -> GpuSpec:
    """A link holds only a name, so a card that is in no table goes by its capability."""
    gpu = gpu or CARDS[DEFAULT_CARD]
    return CARDS.get(card_name(gpu)) or card_named(f"sm_{gpu.architecture}", gpu.sms)
