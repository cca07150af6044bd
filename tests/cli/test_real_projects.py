"""From `dshd init` to a verified fix, with dependencies from a registry."""

import os
import shutil

import anyio
import pytest

from dshd.llm.scripted import Reply
from tests.support.harness import bash
from tests.support.mirrors import maven_mirror, serving_files

pytestmark = pytest.mark.large

DJANGO = {
    "requirements.txt": "django<6\n",
    "manage.py": """\
import os, sys
from django.core.management import execute_from_command_line

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
execute_from_command_line(sys.argv)
""",
    "settings.py": """\
INSTALLED_APPS = ["shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}
""",
    "shop/__init__.py": "",
    "shop/models.py": """\
from django.db import models

class Order(models.Model):
    total = models.IntegerField()

def shipped_free():
    return Order.objects.filter(total__gt=50)
""",
    "shop/tests.py": """\
from django.test import TestCase
from shop.models import Order, shipped_free

class Shipping(TestCase):
    def test_boundary(self):
        order = Order.objects.create(total=50)
        self.assertIn(order, shipped_free())

    def test_small(self):
        Order.objects.create(total=10)
        self.assertFalse(shipped_free())
""",
}
JAVA = {
    ".gitignore": "target/\n",
    "src/main/java/shop/Fee.java": """\
package shop;
public class Fee {
    public static int of(int total) { return total > 50 ? 0 : 5; }
}
""",
    "src/test/java/shop/FeeTest.java": """\
package shop;
import static org.junit.Assert.assertEquals;
public class FeeTest {
    @org.junit.Test public void boundary() { assertEquals(0, Fee.of(50)); }
    @org.junit.Test public void small() { assertEquals(5, Fee.of(10)); }
}
""",
}
POM = """\
<project><modelVersion>4.0.0</modelVersion>
  <groupId>shop</groupId><artifactId>shop</artifactId><version>1</version>
  <properties><maven.compiler.release>17</maven.compiler.release></properties>
  <dependencies><dependency>
    <groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version><scope>test</scope>
  </dependency></dependencies>
  <build><plugins>{}</plugins></build>
</project>
"""
DEBIAN = ["junit4", "libsurefire-java"]
DEBIAN += ["libmaven-compiler-plugin-java", "libmaven-resources-plugin-java"]


def fix(dshd, command):
    """Checks that the project starts with one failure, and gives the tests that the work fixed."""
    counts = dshd.json("test", code=3)["counts"]
    assert (counts["passed"], counts["failed"]) == (1, 1)
    dshd.model.script = [Reply(calls=[bash(command)]), Reply("Orders of 50 now ship free.")]

    report = dshd.json("run", "Orders of 50 should ship free.")

    assert report["verdict"] == "verified", report
    return report["tests"]["fixed"]["first"]


def test_django(dshd):
    dshd.write(DJANGO)
    dshd("init")

    fixed = fix(dshd, "sed -i s/__gt=/__gte=/ shop/models.py && python manage.py test")

    assert fixed == ["shop/tests.py::Shipping::test_boundary"]
    assert "total__gte" in dshd.read("shop/models.py")


@pytest.fixture
async def registry(backend, tmp_path):
    """A folder with Debian's Maven repository."""
    image = await backend.images.ensure(None, os.environ, print, DEBIAN)
    pack = ["tar", "chC", "/usr/share", "--ignore-failed-read", "--hard-dereference", "maven-repo"]
    packed = await anyio.run_process(["docker", "run", "--rm", "--network=none", image, *pack])
    await anyio.run_process(["tar", "xC", tmp_path], input=packed.stdout)
    return tmp_path / "maven-repo"


@pytest.mark.skipif(not shutil.which("mvn"), reason="`dshd init` asks this machine's Maven")
async def test_maven(dshd, registry, tmp_path):
    plugins = "".join(
        f"<plugin><artifactId>{each.parent.name}</artifactId><version>{each.name}</version></plugin>"
        for name in ("resources", "compiler", "surefire")
        for each in sorted(registry.glob(f"org/apache/maven/plugins/maven-{name}-plugin/*/"))[:1]
    )
    dshd.write(JAVA | {"pom.xml": POM.format(plugins)})
    with serving_files(registry) as address:
        dshd("init", env=maven_mirror(tmp_path, f"http://{address}/"))

        fixed = fix(dshd, "sed -i 's/> 50/>= 50/' src/main/java/shop/Fee.java && mvn -q -o test")

    assert fixed == ["shop.FeeTest::boundary"]
    assert ">= 50" in dshd.read("src/main/java/shop/Fee.java")
