"use strict";

const main = document.querySelector("main");
const links = [...document.querySelectorAll("nav a")];

// Marks the blocks of a loop and of those inside it, and hides all else but what came out of them.
function focusCode(first, end) {
  const isInNest = (element) => Number(element.dataset.loop) >= first && Number(element.dataset.loop) < end;
  for (const block of main.querySelectorAll(".pane dl")) {
    if (isInNest(block)) {
      block.classList.add("inside");
      continue;
    }
    const lines = [...block.querySelectorAll("dd")];
    const unrelated = lines.filter((line) => !isInNest(line) || !line.classList.contains("moved"));
    for (const element of unrelated.length === lines.length ? [block] : unrelated) {
      element.classList.add("unrelated");
    }
  }
}

// Shows the loop that the address names, or else the hottest.
function showLoop() {
  const hotter = (a, b) => (Number(b.dataset.share) > Number(a.dataset.share) ? b : a);
  const current = links.find((link) => link.hash === location.hash) ?? links.reduce(hotter);
  const loop = document.getElementById(current.hash.slice(1));
  const code = document.getElementById(loop.dataset.code);
  main.replaceChildren(loop.content.cloneNode(true), code.content.cloneNode(true));
  focusCode(Number(loop.dataset.first), Number(loop.dataset.end));
  main.scrollTop = 0;
  for (const link of links) link.ariaCurrent = link === current ? "true" : null;
  current.scrollIntoView({ block: "nearest" });
}

// Marks an instruction wherever it appears, and scrolls the other listings to it.
function chooseInstruction(event) {
  const source = event.target.closest("[data-tag]");
  if (!source || source.dataset.tag === "0") return;
  for (const element of main.querySelectorAll(".chosen")) element.classList.remove("chosen");
  for (const element of main.querySelectorAll(`[data-tag="${source.dataset.tag}"]`)) element.classList.add("chosen");
  for (const pane of main.querySelectorAll(".pane")) {
    const line = [...pane.querySelectorAll(".chosen")].find((each) => each.offsetParent);
    if (line && !pane.contains(source)) pane.scrollTop = line.offsetTop - pane.clientHeight / 3;
  }
  if (!source.closest(".pane")) main.querySelector(".code").scrollIntoView({ block: "nearest", behavior: "smooth" });
}

function filterLoops(event) {
  const wanted = event.target.value.trim().toLowerCase();
  const matches = (element) => element.title.toLowerCase().includes(wanted);
  for (const section of document.querySelectorAll("nav section")) {
    const [heading, ...loops] = section.children;
    for (const link of loops) link.hidden = !matches(heading) && !matches(link);
    section.hidden = loops.every((link) => link.hidden);
  }
}

if (links.length > 0) {
  addEventListener("hashchange", showLoop);
  main.addEventListener("click", chooseInstruction);
  main.addEventListener("keydown", (event) => event.key === "Enter" && chooseInstruction(event));
  document.getElementById("filter").addEventListener("input", filterLoops);
  showLoop();
}
