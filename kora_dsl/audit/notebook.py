"""A model as an HTML table, for notebooks."""

from __future__ import annotations

from jinja2 import Environment, StrictUndefined

from kora_dsl.diagnostics import counted
from kora_dsl.ir import Classifier
from kora_dsl.language.printer import format_conditions, format_formula, format_vote

_MOST_RULES = 200

_TABLE = """\
<table>
<caption>{{ model.name }}: {{ size }}</caption>
<tr><th>rule</th><th style="text-align: left">if</th><th>then</th><th>training rows</th></tr>
{% for feature in model.needed_computed[:most] %}
<tr><td>{{ feature.name }}</td>
<td colspan="3" style="text-align: left">= {{ formula(feature.formula) }}</td></tr>
{% endfor %}
{% for rule in model.always[:most] %}
<tr><td>{{ rule.name }}</td><td style="text-align: left">{{ conditions(rule.conditions) }}</td>
<td>always {{ rule.label or "abstain" }}</td><td>{{ pairs(rule.covers, "d") }}</td></tr>
{% endfor %}
{% if model.base %}<tr><td>base</td><td></td><td>{{ pairs(model.base, "+d") }}</td><td></td></tr>{% endif %}
{% for rule in model.rules[:most] %}
<tr><td>{{ rule.name }}</td><td style="text-align: left">{{ conditions(rule.conditions) }}</td>
<td>{{ pairs(rule.points, "+d") }}</td><td>{{ pairs(rule.covers, "d") }}</td></tr>
{% endfor %}
{% if model.rules[most:] or model.always[most:] %}
<tr><td colspan="4">Print the model to see the other rules.</td></tr>
{% endif %}
<tr><td colspan="4"><code>{{ vote }}</code></td></tr>
</table>"""


def rule_table(model: Classifier) -> str:
    template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(_TABLE)
    size = f"{counted(len(model.all_rules), 'rule')}, {counted(model.comparisons, 'comparison')}"
    return template.render(
        model=model,
        size=size,
        most=_MOST_RULES,
        conditions=format_conditions,
        formula=format_formula,
        pairs=_pairs,
        vote=format_vote(model),
    )


def _pairs(pairs: tuple[tuple[str, int], ...], style: str) -> str:
    return ", ".join(f"{label} {number:{style}}" for label, number in pairs)
