// Everything that the station sends is put on the page as text nodes, never as HTML.
import { FAULTS_ZH, REASONS_ZH, WORDS } from "./words.js";

const SILENCE_MS = 3000, RETRY_MS = 1000, MOST_GROUPS = 12;
const $ = (id) => document.getElementById(id);
let language = localStorage.language ?? (navigator.language.startsWith("zh") ? "zh" : "en");
let state = null, link = "connecting", reasons = {}, openReject = null, drawn = {}, thumbnails = new Map(), awaited = null;

const say = (key, ...values) => WORDS[language][key].replace(/\{(\d)\}/g, (_, place) => values[place]);
const number = (value) => value.toLocaleString(language);
const percent = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;
const reasonName = (reason) => (language === "zh" ? REASONS_ZH[reason][0] : reason.replaceAll("_", " "));

const detailOf = (detail) => (/^lane \d+(, lane \d+)*$/.test(detail) ? detail.replace(/lane (\d+)/g, (_, lane) => say("lane", lane))
  : detail.replace(/^mostly (\w+)$/, (_, reason) => say("mostly", reasonName(reason))));

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

// Rebuilds an element only when what it shows has changed, so that a button stays put under a finger.
function fill(id, facts, build) {
  const key = JSON.stringify(facts);
  if (drawn[id] !== key) $(id).replaceChildren(...build().filter(Boolean));
  drawn[id] = key;
}

// Talking to the station

const ask = (path, options) =>
  fetch(`api/${path}`, { ...options, headers: localStorage.token ? { Authorization: `Bearer ${encodeURIComponent(localStorage.token)}` } : {} });

function askForToken() {
  const dialog = $("token-dialog");
  dialog.returnValue = $("token").value = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    if (dialog.returnValue) localStorage.token = $("token").value.trim().split("#token=").pop();
    resolve(Boolean(dialog.returnValue));
  }, { once: true }));
}

async function change(path, body = {}, done = "") {
  const error = [...document.querySelectorAll("dialog[open] > .error")].pop();
  let result;
  const fail = (text) => { error ? (error.textContent = text) : toast(text); return false; };
  error?.replaceChildren();
  try {
    const response = await ask(path, { method: "POST", body: JSON.stringify(body) });
    if (response.status === 401) return (await askForToken()) && change(path, body, done);
    if (!response.ok) return fail((await response.json()).error);
    result = (await response.json()).result;
  } catch {
    return fail(say("lost"));
  }
  if (done) {
    document.querySelector("dialog[open]")?.close();
    toast(done);
  }
  return result ?? true;
}

async function listen() {
  const hangUp = new AbortController();
  let timer = setTimeout(() => hangUp.abort(), SILENCE_MS);
  try {
    const first = await ask("reasons", { signal: hangUp.signal });
    if (first.status === 401) return "locked";
    reasons = await first.json();
    const live = await ask("live", { signal: hangUp.signal });
    if (live.status === 503) return "busy";
    const reader = live.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", read; !(read = await reader.read()).done; ) {
      if (document.hidden) return "connecting"; // a browser has few connections to spare
      const lines = (rest + read.value).split("\n");
      rest = lines.pop();
      if (!lines.length) continue;
      clearTimeout(timer);
      timer = setTimeout(() => hangUp.abort(), SILENCE_MS);
      const message = JSON.parse(lines.pop());
      [state, link] = [message.state, "open"];
      show();
      await showPicture(message.picture);
    }
  } catch {
    // It has ended either way.
  } finally {
    clearTimeout(timer);
    hangUp.abort();
  }
  return "lost";
}

async function keepListening() {
  for (;;) {
    if (!document.hidden) link = await listen();
    show();
    if (link === "locked") await askForToken();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

// Showing it

function show() {
  const severities = state?.faults.map((fault) => fault.severity) ?? [];
  const status = link !== "open" ? link
    : ["stop", "reject_all"].find((each) => severities.includes(each)) ?? (state.teaching.collecting ? "teaching" : state.sorting ? "sorting"
      : state.faults.some(({ fault }) => fault === "reject_rate") ? "reject_most" : "reject_all");
  document.body.dataset.status = status;
  fill("status", status, () => [say(status)]);
  $("speed").textContent = link === "open" ? `${(Math.abs(state.speed_mm_s) / 1000).toFixed(1)} m/s` : "";
  showAlerts();
  if (!state?.today) return;
  showFigures();
  showDoubts();
  showProducts();
  showRejects();
  showTeaching();
}

function showAlerts() {
  const alert = (kind, problem, remedy, detail, ...buttons) =>
    make("div", { className: `alert ${kind}` },
      make("div", {}, make("b", {}, problem), make("p", {}, remedy.replaceAll("`", "")), detail && make("small", {}, detail)), ...buttons);
  if (link !== "open") return fill("alerts", link, () => [link === "lost" && alert("lost", say("lostProblem"), say("lostRemedy"))]);
  const { faults, draining, teaching: { collecting, seen } } = state;
  const confirm = (lane) => make("button", { onclick: () => change("cleared", { lane }) }, say("cleared", lane));
  fill("alerts", [faults, draining, collecting, seen], () => [
    ...faults.map(({ fault, severity, problem, remedy, detail }) =>
      alert(severity, ...(language === "zh" ? FAULTS_ZH[fault] : [problem, remedy]),
        ...(fault === "lane_draining" ? ["", ...draining.map(confirm)] : [detailOf(detail)]))),
    collecting && alert("teaching", say("collecting", collecting, seen), say("collectingRemedy")),
  ]);
}

function showFigures() {
  const sum = (key) => state.today.lane.reduce((total, row) => total + row[key], 0);
  $("rate").textContent = number(state.trend.at(-1)[0]);
  $("sorted").textContent = number(sum("sorted"));
  $("rejected").textContent = number(sum("rejected"));
  $("share").textContent = percent(sum("rejected"), sum("cartons"));
  $("verified").textContent = number(sum("verified"));
  $("unverified").textContent = say("unverified", number(sum("unverified")));
  const bars = (name, values, least, format) => {
    const top = Math.max(...values);
    $(`${name}-top`).textContent = say("peak", format(top));
    fill(`${name}-bars`, values, () => values.map((value) => make("i", { style: `height: ${(100 * value) / Math.max(top, least)}%` })));
  };
  bars("rate", state.trend.map(([cartons]) => cartons), 1, number);
  bars("reject", state.trend.map(([cartons, rejects]) => rejects / (cartons || 1)), 0.1, (share) => percent(share, 1));
}

function showDoubts() {
  const { cartons, lanes, records } = state.to_check, row = (tag, ...cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  $("doubts").hidden = !cartons;
  $("to-check-title").textContent = say("toCheck", number(cartons), lanes.map(({ lane }) => lane).join(", "));
  fill("to-check", records, () => [make("table", {}, row("th", ...["record", "seenAt", "seenAs", "recordedAs", "lookIn"].map((word) => say(word))),
    ...records.map(({ id, time_s, product, lane, check_lanes }) =>
      row("td", id, new Date(1000 * time_s).toLocaleString(language, { hourCycle: "h23" }), product ?? "–",
        lane ? say("lane", lane) : say("noLane"), check_lanes.join(", "))))]);
}

function showProducts() {
  const counts = new Map(state.today.product.map((row) => [row.product, row.sorted]));
  const routes = Object.entries(state.routes).sort(([one, a], [other, b]) => (a ?? 0) - (b ?? 0) || one.localeCompare(other));
  fill("products", routes, () => routes.map(([product, lane]) =>
    make("div", { className: "product" }, make("span", {}, product), make("b"),
      make("button", { className: lane ? "" : "none", onclick: () => chooseLane(product) }, lane ? say("lane", lane) : say("noLane")))));
  routes.forEach(([product], row) => ($("products").children[row].children[1].textContent = number(counts.get(product) ?? 0)));
  fill("known", routes, () => routes.map(([product]) => make("option", { value: product })));
  fill("lanes", state.today.lane, () => state.lanes.map((lane) =>
    make("p", {}, say("lane", lane), make("b", {}, number(state.today.lane.find((row) => row.lane === lane)?.cartons ?? 0)))));
}

function chooseLane(product) {
  $("lane-product").textContent = product;
  $("lane-choices").replaceChildren(...[...state.lanes, null].map((lane) => {
    const name = lane ? say("lane", lane) : say("noLane");
    return make("button", { className: lane === state.routes[product] ? "go" : "", onclick: () => change("route", { product, lane }, `${product} → ${name}`) }, name);
  }));
  open("lane-dialog");
}

function showRejects() {
  fill("rejects", state.rejects, () => {
    thumbnails = new Map(state.rejects.filter((row) => row.has_picture).map(({ id }) => [id, thumbnails.get(id) ?? thumbnail(id)]));
    return state.rejects.length ? state.rejects.map((reject) =>
      make("button", { className: "reject", onclick: () => inspect(reject) }, thumbnails.get(reject.id) ?? make("span"), reasonName(reject.reason),
        make("time", {}, new Date(1000 * reject.time_s).toLocaleTimeString(language, { hourCycle: "h23" })))) : [say("noRejects")];
  });
}

const pictureOf = async (id) => (await ask(`rejects/${id}.jpg`)).blob();

// One of the equal parts of a picture, laid on its side.
function lying(path, part = 1, parts = 1, onFailure = () => {}) {
  const canvas = make("canvas", { width: 1, height: 1 });
  ask(path).then((response) => response.blob()).then(createImageBitmap).then((whole) => {
    [canvas.width, canvas.height] = [whole.height, whole.width / parts];
    const pen = canvas.getContext("2d");
    pen.rotate(-Math.PI / 2);
    pen.drawImage(whole, (-whole.width * part) / parts, 0);
  }, onFailure);
  return canvas;
}

// A reject's picture has a plain half and a marked one.
const thumbnail = (id) => lying(`rejects/${id}.jpg`, 2, 2, () => thumbnails.delete(id));
const plainCrop = (id) => lying(`rejects/${id}.jpg`, 1, 2);

async function inspect(reject) {
  openReject = reject;
  $("reject-reason").textContent = language === "zh" ? REASONS_ZH[reject.reason][1] : reasons[reject.reason];
  $("reject-product").value = reject.product ?? "";
  for (const id of ["reject-picture", "reject-filing", "file"]) $(id).hidden = !reject.has_picture;
  URL.revokeObjectURL($("reject-picture").src);
  $("reject-picture").removeAttribute("src");
  open("reject-dialog");
  if (reject.has_picture) $("reject-picture").src = URL.createObjectURL(await pictureOf(reject.id));
}

function showTeaching() {
  const teaching = state.teaching, { collecting, collected, training } = teaching;
  const isIdle = !collecting && training !== "running" && training !== "done";
  const action = (word, path, body, className = "", done = "") =>
    make("button", { type: "button", className, onclick: () => change(`teach/${path}`, body?.(), done && say(done)) }, say(word));
  const hasFaces = training === "done" && teaching.new_faces.length + teaching.lost_faces.length > 0;
  $("teach-naming").hidden = $("teach-groups").hidden = !isIdle;
  if (awaited && awaited.model !== state.model && !training) {
    $("teach-dialog").close();
    toast(say("groupTaught", awaited.product));
    awaited = null;
  }
  fill("teach-actions", [collecting, training, teaching.can_undo, hasFaces], () =>
    collecting ? [action("finish", "finish", null, "go"), action("cancel", "finish", () => ({ keep: false }))]
      : isIdle ? [action("collect", "collect", () => ({ product: $("teach-product").value }), "go"), action("train", "train"),
        teaching.can_undo && make("button", { type: "button", onclick: chooseVersion }, say("undo"))]
        : [training === "done" && action(hasFaces ? "confirmFaces" : "approve", "approve", () => ({ confirm_faces: hasFaces }), "go", "approved"), action("discard", "discard")]);
  fill("teach-progress", teaching, () =>
    collecting ? [make("p", {}, say("collecting", collecting, teaching.seen)), make("p", {}, say("collectingRemedy"))]
      : training === "running" ? [make("p", {}, say("training")), make("progress", teaching.progress ? { value: teaching.progress } : {})]
        : training === "done" ? comparison(teaching)
          : [collected && make("p", {}, collected.interrupted && say("interrupted"), say(collected.cause ?? "collected", collected.product, collected.kept, collected.seen)),
            training === "failed" && make("p", { className: "error" }, teaching.error)]);
}

function comparison(teaching) {
  const row = (tag, name, value) => make("tr", {}, ...[name, ...["current", "new"].map(value)].map((cell) => make(tag, {}, cell)));
  const share = ({ named, photos }) => `${named} / ${photos}`;
  const faces = (word, all, product) => {
    const own = all.filter((face) => face.product === product);
    return own.length ? [make("p", { className: word === "knownFaces" ? "" : "doubt" }, say(word, product)),
      make("div", { className: "faces" }, ...own.map(({ picture }) => lying(`teach/faces/${picture}`)))] : [];
  };
  const doubted = new Set([...teaching.new_faces, ...teaching.lost_faces].map(({ product }) => product));
  return [
    ...[...doubted].flatMap((product) => [...faces("newFaces", teaching.new_faces, product),
      ...faces("knownFaces", teaching.known_faces, product), ...faces("lostFaces", teaching.lost_faces, product)]),
    make("table", {}, row("th", say("product"), (model) => say(model)),
      ...Object.keys(teaching.new.products).map((product) => row("td", product, (model) => share(teaching[model].products[product]))),
      row("th", say("wrong"), (model) => Object.values(teaching[model].products).reduce((total, each) => total + each.wrong, 0)),
      row("th", say("strangers"), (model) => share(teaching[model].strangers))),
    make("p", {}, say("heldOut", teaching.held_out_named, teaching.held_out)),
    make("p", {}, say("leastPrint", number(teaching.least_print_mm))),
    ...teaching.advice.map((text) => make("p", {}, text)),
  ];
}

async function openTeaching() {
  open("teach-dialog");
  $("groups").replaceChildren(make("progress"));
  const groups = await change("teach/groups");
  $("groups").replaceChildren(...(groups.length ? groups.slice(0, MOST_GROUPS).map(({ records }) =>
    make("button", { className: "reject", onclick: () => nameGroup(records) }, plainCrop(records[0]), say("cartons", records.length)))
    : groups ? [say("noRejects")] : []));
}

function nameGroup(records) {
  $("group-title").textContent = say("cartons", records.length);
  $("group-pictures").replaceChildren(...records.slice(0, MOST_GROUPS).map(plainCrop));
  $("group-product").value = "";
  const teach = async (lane) => {
    const [product, model] = [$("group-product").value.trim(), state.model];
    if (!(await change("teach/group", { records, product, lane }))) return;
    awaited = { product, model };
    $("group-dialog").close();
  };
  $("group-lanes").replaceChildren(...[...state.lanes, null].map((lane) =>
    make("button", { onclick: () => teach(lane) }, lane ? say("lane", lane) : say("noLane"))));
  open("group-dialog");
}

async function chooseVersion() {
  const versions = await (await ask("versions")).json(), { before } = versions.find(({ current }) => current);
  $("versions").replaceChildren(...versions.filter(({ current }) => !current).reverse().map(({ number, time_s, what }) =>
    make("option", { value: number, selected: number === before }, `${number}. ${new Date(1000 * time_s).toLocaleString(language, { hourCycle: "h23" })} ${what}`)));
  $("teach-dialog").close();
  open("undo-dialog");
  await showVersion();
}

async function showVersion() {
  const { added = {}, removed = [], changed = [] } = await change("teach/undo", { version: Number($("versions").value), dry_run: true });
  $("undo-changes").replaceChildren(...[
    ...Object.entries(added).map(([product, lane]) => say("comesBack", product, lane ? say("lane", lane) : say("noLane"))),
    ...removed.map((product) => say("goesAway", product)), ...changed.map((product) => say("asBefore", product)), say("lanesStay"),
  ].map((text) => make("p", {}, text)));
}

async function showPicture(picture) {
  const canvas = $("picture"), pen = canvas.getContext("2d");
  $("no-picture").hidden = Boolean(picture);
  if (!picture) return pen.clearRect(0, 0, canvas.width, canvas.height);
  const image = make("img", { src: `data:image/jpeg;base64,${picture.jpeg}` });
  await image.decode();
  [canvas.width, canvas.height] = picture.size;
  pen.drawImage(image, 0, 0);
  const textPx = canvas.width / 20;
  Object.assign(pen, { lineWidth: textPx / 7, lineJoin: "round", textBaseline: "middle", font: `600 ${textPx}px system-ui` });
  for (const { outline, product, reason } of picture.items) {
    pen.strokeStyle = pen.fillStyle = product ? "#3ddc84" : reason ? "#ffc24b" : "#eef2f7";
    pen.stroke(new Path2D(`M${outline.join("L")}Z`));
    const label = product ?? (reason && reasonName(reason));
    if (!label) continue;
    const width = Math.min(pen.measureText(label).width + textPx / 2, canvas.width);
    const x = Math.max(0, Math.min(Math.min(...outline.map((point) => point[0])), canvas.width - width));
    const y = Math.max(0, Math.min(...outline.map((point) => point[1])) - 1.4 * textPx);
    pen.fillRect(x, y, width, 1.3 * textPx);
    pen.fillStyle = "#0d1117";
    pen.fillText(label, x + textPx / 4, y + 0.68 * textPx, width - textPx / 2);
  }
}

function open(id) {
  $(id).querySelector(":scope > .error").replaceChildren();
  $(id).showModal();
}

function toast(text) {
  Object.assign($("toast"), { textContent: text, hidden: false });
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => ($("toast").hidden = true), 5000);
}

function speak(chosen) {
  [language, drawn] = [chosen, {}];
  document.documentElement.lang = language;
  for (const element of document.querySelectorAll("[data-word]")) element.textContent = say(element.dataset.word);
  $("language").textContent = say("other");
  show();
}

function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  localStorage.token = location.hash.slice("#token=".length);
  history.replaceState(null, "", location.pathname);
}

$("language").onclick = () => speak((localStorage.language = language === "en" ? "zh" : "en"));
$("open-teach").onclick = openTeaching;
$("versions").onchange = showVersion;
$("go-back").onclick = () => change("teach/undo", { version: Number($("versions").value) }, say("undone"));
$("file").onclick = () => {
  const product = $("reject-product").value;
  change("teach/file", { record_id: openReject.id, product }, say("filed", product));
};
addEventListener("hashchange", takeTokenFromAddress);
takeTokenFromAddress();
speak(language);
keepListening();
