"""One text cut down to the sentences that bear on a question. It needs no storage or chat model."""

from langchain_taoctx import compress_prompt

REPORT = """\
Incident report: checkout outage

On Tuesday checkout was down for 47 minutes. Browsing and search kept working throughout. About
1,900 orders failed, and most of those customers came back within a day.

The first alert fired at 09:12. The engineer on call rolled back that morning's release, which
changed nothing. A restart of the web servers did not help either. The status page was updated at
09:30, later than our policy asks.

The outage was caused by an expired TLS certificate on the payment gateway. Its renewal job had
been failing silently since January. A new one was installed at 09:59 and orders resumed at once.

Support answered 212 tickets that day. Everyone whose order failed was sent a voucher for free
shipping. Finance expects no visible effect on the quarter.

We will rehearse the on-call handover every month. The runbook moves to the main repository, where
changes to it get reviewed. The status page will be updated automatically when an alert fires.
"""

result = compress_prompt(context=REPORT, query="What caused the outage?", target_ratio=0.3)

print(result.compressed_text)
print(f"\n{result.original_tokens} -> {result.compressed_tokens} tokens, spans {result.spans}")
