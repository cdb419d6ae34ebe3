// Keeps a page up to date without loading it again. The server renders; this changes only what differs, and
// leaves alone what the reader has selected or typed. Every page can be read and used without it.
"use strict";

const SHORTEST_PAUSE = 1000;
// A page that is slow to render is asked for less often.
const PAUSE_BY_WORK = 4;

function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  return node.nodeName + (node.getAttribute("data-key") ?? node.getAttribute("href") ?? node.classList[0] ?? "");
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function holdsTyping(node) {
  const fields = node.querySelectorAll?.("textarea") ?? [];
  return [...fields].some((field) => field.value !== field.defaultValue);
}

// For each old node that stays, its place among the new: the longest common subsequence of their keys.
function partners(olds, news) {
  const [oldKeys, newKeys] = [olds.map(keyOf), news.map(keyOf)];
  const lengths = Array.from({ length: olds.length + 1 }, () => new Uint16Array(news.length + 1));
  for (let i = olds.length - 1; i >= 0; i--) {
    for (let j = news.length - 1; j >= 0; j--) {
      // An element outweighs the spaces between elements.
      const weight = oldKeys[i] === "#text" ? 1 : 4;
      const paired = oldKeys[i] === newKeys[j] ? lengths[i + 1][j + 1] + weight : 0;
      lengths[i][j] = Math.max(paired, lengths[i + 1][j], lengths[i][j + 1]);
    }
  }
  const found = new Map();
  for (let i = 0, j = 0; i < olds.length && j < news.length; ) {
    if (oldKeys[i] === newKeys[j]) found.set(olds[i++], j++);
    else if (lengths[i + 1][j] >= lengths[i][j + 1]) i++;
    else j++;
  }
  return found;
}

function updateChildren(old, fresh) {
  const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
  const places = partners(olds, news);
  let next = 0;
  for (const child of olds) {
    if (places.has(child)) {
      child.before(...news.slice(next, places.get(child)));
      next = places.get(child);
      update(child, news[next++]);
    } else if (!isSelected(child) && !holdsTyping(child)) {
      child.remove();
    }
  }
  old.append(...news.slice(next));
}

function update(old, fresh) {
  if (old.isEqualNode(fresh) || old.nodeName === "TEXTAREA") return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.data.length));
    else if (!isSelected(old)) old.data = fresh.data;
    return;
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  updateChildren(old, fresh);
}

async function refresh() {
  const response = await fetch(location.href);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.querySelector("main")) throw new Error(`The server answered ${response.status}.`);
  update(document.querySelector("main"), fresh.querySelector("main"));
  document.title = fresh.title;
}

async function follow() {
  const began = performance.now();
  const notice = document.getElementById("offline");
  try {
    if (!document.hidden) await refresh();
    notice.hidden = true;
  } catch {
    notice.hidden = false;
  }
  setTimeout(follow, Math.max(SHORTEST_PAUSE, PAUSE_BY_WORK * (performance.now() - began)));
}

document.documentElement.classList.add("scripted");

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("button.copy")) return;
  const command = target.parentElement.querySelector("code");
  getSelection().selectAllChildren(command);
  await navigator.clipboard.writeText(command.textContent);
  document.getElementById("announcer").textContent = "Copied.";
});

// Dropping a lane runs its check, and a second click meanwhile would only be refused.
let isSending = false;
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (isSending) event.preventDefault();
  isSending = true;
  document.documentElement.classList.add("sending");
});
addEventListener("pageshow", () => {
  isSending = false;
  document.documentElement.classList.remove("sending");
});

if (document.body.hasAttribute("data-live")) setTimeout(follow, SHORTEST_PAUSE);
