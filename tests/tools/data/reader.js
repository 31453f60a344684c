// Uses the report as a reader would, and leaves the first thing that is wrong in the title.
(() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const visible = (selector) => all(selector).filter((element) => element.checkVisibility());
  const expect = (holds, what) => {
    if (!holds) throw new Error(what);
  };
  const open = (link) => {
    link.click();
    dispatchEvent(new HashChangeEvent("hashchange"));
  };
  try {
    const loops = all("nav a");
    const hottest = Math.max(...loops.map((link) => Number(link.dataset.share)));
    expect(loops.length > 50, "the tree lists the loops");
    expect(Number(all("nav a[aria-current]")[0].dataset.share) === hottest, "the hottest loop opens first");
    expect(all("[src], link, a:not([href^='#'])").length === 0, "the page needs no other file");

    const id = all("template").find((each) => each.content.querySelector("svg .moved") && each.content.querySelector("ul.moved")).id;
    const link = loops.find((each) => each.hash === `#${id}`);
    open(link);
    expect(all("main h2")[0].textContent.includes(link.title), "a link opens its loop");
    expect(visible(".gauges .bar u").length > 0, "pressure is shown against its limit");
    expect(visible("svg line").length > 0, "the graph shows the cut");

    const [before, after] = all(".pane");
    visible("ul.moved [data-tag]")[0].click();
    expect(before.querySelector("dl.inside .chosen"), "a moved instruction is marked in the loop before");
    expect(after.querySelector(".chosen"), "and it is linked to its place afterwards");

    const shown = visible(".pane dd").length;
    all(".code input")[0].click();
    expect(visible(".pane dd").length > shown, "the whole function can be shown");

    const filter = document.getElementById("filter");
    filter.value = "png.c";
    filter.dispatchEvent(new Event("input"));
    const found = visible("nav a");
    expect(found.length > 0 && found.every((each) => each.title.includes("png.c")), "the filter narrows the tree");
    document.title = "everything works";
  } catch (error) {
    document.title = `not so: ${error.message}`;
  }
})();
