"""RELAY2 between real processes."""

import subprocess
from pathlib import Path

from support import COVEY, PATIENCE, SystemTest, free_port
from support.streams import assert_whole, streaming, wait_for_more

SITES = """<RelayConfiguration xmlns="urn:jgroups:relay:1.0"><sites>
  <site name="lon"><bridges><bridge name="global" config="bridge.xml"/></bridges></site>
  <site name="nyc"><bridges><bridge name="global" config="bridge.xml"/></bridges></site>
</sites></RelayConfiguration>"""


def tcp_layers(ports):
    return (f'<TCP bind_addr="127.0.0.1" bind_port="{ports}" port_range="2"/>'
            f'<TCPPING initial_hosts="127.0.0.1[{ports}]" port_range="2"/><FD_SOCK/><FD_ALL timeout="30s"/>')


class SitesTest(SystemTest):
    def site(self, name, patience):
        """Its two members, the master first."""
        stack = (f'<config>{tcp_layers(free_port(3))}'
                 f'<relay.RELAY2 site="{name}" config="conf/sites.xml" site_down_timeout="{patience}"/></config>')
        master = self.member(f"{name}1", stack)
        self.wait_for_group(master)
        other = self.member(f"{name}2", stack)
        self.wait_for_group(master, other)
        return master, other

    def two_sites(self, patience):
        self.write("conf/sites.xml", SITES)
        self.write("conf/bridge.xml", f"<config>{tcp_layers(free_port(3))}</config>")
        members = *self.site("lon", patience), *self.site("nyc", patience)
        for member in members:
            member.wait_for_sites("lon", "nyc")
        return members

    def test_both_site_masters_die_under_load_and_nothing_is_lost(self):
        lon_master, lon, nyc_master, nyc = self.two_sites("60s")
        with streaming([lon, nyc]) as lines:
            for master in (lon_master, nyc_master):
                wait_for_more(nyc, "lon2@lon")
                master.kill()
            wait_for_more(nyc, "lon2@lon", 100)
        assert_whole(nyc, "lon2@lon", lines)
        assert_whole(lon, "nyc2@nyc", lines)
        assert_whole(lon, "lon2", lines)
        self.assertEqual(lon.sites(), [["lon"], ["lon", "nyc"]])

    def test_a_site_that_dies_is_down_once_and_the_loss_is_reported(self):
        _, lon, *nyc = self.two_sites("500ms")
        with streaming([lon]) as lines:
            for member in nyc:
                member.kill()
            lon.wait_for_sites("lon")
            wait_for_more(lon, "lon2")
        assert_whole(lon, "lon2", lines)
        self.assertEqual(lon.sites()[-2:], [["lon", "nyc"], ["lon"]])
        self.assertIn({"event": "site_loss", "site": "nyc"}, lon.events())

    def test_two_sites_of_one_name_are_told_of_each_other(self):
        self.write("conf/sites.xml", SITES)
        self.write("conf/bridge.xml", f"<config>{tcp_layers(free_port(3))}</config>")
        for master, _ in (self.site("lon", "100ms"), self.site("lon", "100ms")):
            master.wait_for_log("a second master of site lon")

    def test_the_example_runs_two_sites(self):
        done = subprocess.run([Path(COVEY).with_name("example_two_sites"), str(free_port(2))], capture_output=True,
                              text=True, timeout=PATIENCE, check=True)
        self.assertIn("nyc2 heard lon2@lon: hello, everyone", done.stdout)
        self.assertIn("lon2 asked the master of nyc, and nyc1 answered", done.stdout)
