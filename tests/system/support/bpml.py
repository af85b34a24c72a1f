"""Short ways to write BPML, and to run it with no cluster."""

from xml.etree import ElementTree
from xml.sax.saxutils import escape, quoteattr

from .case import SystemTest

EVERYTHING = '<assign to="." from="*"/>'


class XPath(str):
    """A value that is an expression, and no constant."""


def assign(to, value, append=False):
    start = f'<assign to={quoteattr(to)}' + (' append="true"' if append else "")
    return f"{start} from={quoteattr(value)}/>" if isinstance(value,
                                                              XPath) else f"{start}>{escape(str(value))}</assign>"


def operation(participant, *assigns, reply=EVERYTHING, **parameters):
    """The wildcard comes last, as Sterling's modeller writes it."""
    named = "".join([*assigns, *(assign(name, value) for name, value in parameters.items())])
    return (f'<operation><participant name="{participant}"/><output message="out">{named}{EVERYTHING}</output>'
            f'<input message="in">{reply}</input></operation>\n')


def invoke(process, mode, **parameters):
    return operation("InvokeSubProcessService", WFD_NAME=process, INVOKE_MODE=mode, **parameters)


def tagged(tag, *content, **attributes):
    written = "".join(f" {key}={quoteattr(value)}" for key, value in attributes.items())
    return f"<{tag}{written}>{''.join(content)}</{tag}>\n"


def sequence(*content, **attributes):
    return tagged("sequence", *content, **attributes)


def rule(name, *conditions):
    return tagged("rule", *(tagged("condition", escape(each)) for each in conditions), name=name)


def while_loop(rule_name, *body):
    select = f'<select><case ref="{rule_name}" activity="body"/></select>'
    return tagged("choice", select, sequence(*body, '<repeat ref="loop"/>', name="body"), name="loop")


def process(*activities, rules=""):
    return tagged("process", rules, sequence(*activities), name="default")


class BpmlTest(SystemTest):

    def run_file(self, *activities, rules="", document=None, keys=None, status=0):
        self.write("main.bpml", process(*activities, rules=rules))
        words = [word for key, value in (keys or {}).items() for word in ("-D", f"{key}={value}")]
        files = [] if document is None else [self.write("input.txt", document)]
        return self.covey("process",
                          "run",
                          *words,
                          "--history",
                          "--output",
                          "output",
                          "main.bpml",
                          *files,
                          status=status)

    def data(self, *activities, **options):
        return ElementTree.fromstring(self.run_file(*activities, **options).stdout)

    def values(self, *activities, **options):
        """The texts at the top of the process data, by name."""
        return {each.tag: each.text or "" for each in self.data(*activities, **options) if len(each) == 0}

    def output(self, *activities, **options):
        self.run_file(*activities, **options)
        return (self.folder / "output").read_text()

    def halts(self, cause, *activities, **options):
        self.assertIn(cause, self.run_file(*activities, status=1, **options).stderr)
