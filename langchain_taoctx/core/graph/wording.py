"""The headings of a resume, for each kind of work, in English and Chinese."""

import re
from typing import Literal

Domain = Literal["coding", "ops", "research", "product"]

_HAN = re.compile("[\u4e00-\u9fff]")
_CODING = {
    "goal": ("Goal", "目标"),
    "in_progress": ("In progress", "进行中"),
    "completed": ("Done", "已完成"),
    "active": ("Current decisions", "当前决定"),
    "changed": ("Changed", "已变更"),
    "rejected": ("Rejected", "已否决"),
    "open": ("Open errors", "未解决的错误"),
    "file": ("Files", "文件"),
    "pending": ("Continue with", "下一步"),
}
_DOMAINS = {
    "coding": _CODING,
    "ops": {
        "goal": ("Incident", "事故"),
        "in_progress": ("Mitigation under way", "正在缓解"),
        "completed": ("Mitigation done", "已采取的缓解措施"),
        "active": ("Calls made", "处置决定"),
        "rejected": ("Ruled out", "已排除"),
        "open": ("Open symptoms", "未消除的症状"),
        "file": ("Configs and files", "配置与文件"),
        "pending": ("Follow-ups", "后续事项"),
    },
    "research": {
        "goal": ("Research question", "研究问题"),
        "in_progress": ("Running", "进行中的实验"),
        "completed": ("Experiments done", "已完成的实验"),
        "active": ("Methods and hypotheses", "方法与假设"),
        "changed": ("Revised", "已修正"),
        "rejected": ("Ruled out", "已排除"),
        "open": ("Open problems", "未解决的问题"),
        "file": ("Data and files", "数据与文件"),
        "pending": ("Next experiments", "下一步实验"),
    },
    "product": {
        "goal": ("Objective", "产品目标"),
        "completed": ("Shipped", "已交付"),
        "active": ("Product decisions", "产品决定"),
        "rejected": ("Out of scope", "不做"),
        "open": ("Risks and blockers", "风险与阻碍"),
        "file": ("Documents", "文档"),
        "pending": ("Up next", "接下来"),
    },
}


def headings(domain: Domain, sample: str) -> dict[str, str]:
    """In the order of a resume, and in the language of `sample`."""
    is_chinese = 4 * len(_HAN.findall(sample)) > len(sample)
    return {key: pair[is_chinese] for key, pair in (_CODING | _DOMAINS[domain]).items()}
