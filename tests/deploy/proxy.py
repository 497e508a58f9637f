"""A real nginx that serves `deploy/nginx.conf`, with only its addresses and files changed."""

import shutil
import socket
import subprocess
from pathlib import Path

from tests.support.fixtures import need
from tests.support.services import free_port, wait_for

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"


class Proxy:
    def __init__(self, folder, tls, web_ports):
        nginx = need(shutil.which("nginx") or shutil.which("/usr/sbin/nginx"), "nginx", "Try `apt install nginx`.")
        self.port, self.log = free_port(), folder / "access.log"
        self.url = f"https://127.0.0.1:{self.port}"
        site = (DEPLOY / "nginx.conf").read_text()
        changes = {
            "listen 80": f"listen 127.0.0.1:{free_port()}",
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "127.0.0.1:8000": f"127.0.0.1:{web_ports[0]}",
            "127.0.0.1:8001": f"127.0.0.1:{web_ports[1]}",
            "sayso.example.com": "127.0.0.1",
            "/etc/sayso/tls/fullchain.pem": tls.certificate,
            "/etc/sayso/tls/privkey.pem": tls.key,
            "/var/log/nginx/sayso.log": str(self.log),
        }
        for old, new in changes.items():
            assert old in site
            site = site.replace(old, new)
        scratch = "".join(f"{each}_temp_path {each};" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        main = (
            f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {scratch}\n{site} }}"
        )
        (folder / "nginx.conf").write_text(main)
        self.process = subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "error.log"])
        wait_for(self._listens, "nginx to start")

    def _listens(self):
        assert self.process.poll() is None, "nginx refuses the site."
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.terminate()
        self.process.wait()
