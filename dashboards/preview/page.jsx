// Lays a dashboard out on Grafana's grid.
import { dateTimeFormat, EventBusSrv, locationUtil, ThemeContext } from '@grafana/data';
import { Badge, ErrorBoundary, GlobalStyles, PanelChrome, PanelContextProvider } from '@grafana/ui';
import { flushSync } from 'react-dom';
import { createRoot } from 'react-dom/client';
import { faultsOf, framesOf, query, scopeOf, theme } from './data.js';
import { APPROXIMATED, PANELS } from './panels.jsx';

const [COLUMNS, CELL, GAP, MARGIN, TOP] = [24, 30, 8, 16, 56];
const root = createRoot(document.body.appendChild(document.createElement('div')));
locationUtil.initialize({ config: { appSubUrl: '' }, getTimeRangeForUrl: () => ({}), getVariablesUrlParams: () => ({}) });

function boxOf({ x, y, w, h }) {
  const pitch = (window.innerWidth - 2 * MARGIN + GAP) / COLUMNS;
  return { left: MARGIN + x * pitch, top: TOP + y * (CELL + GAP), width: Math.round(w * pitch - GAP), height: h * (CELL + GAP) - GAP };
}

function Panel({ panel, box, frames, faults, report, ...rest }) {
  if (panel.type === 'row') return <h5 style={{ paddingTop: 6 }}>{panel.title}</h5>;
  const Body = PANELS[panel.type];
  const note = (words) => <div style={{ display: 'grid', placeItems: 'center', height: '100%' }}>{words}</div>;
  const blank = !frames || (faults.includes('no data') && panel.type !== 'stat');
  const badges = <>{panel.type in APPROXIMATED && <Badge color="purple" text="APPROXIMATED" />}{faults.length > 0 && <Badge color="red" text={faults[0].slice(0, 40)} />}</>;
  return (
    <PanelChrome title={panel.title} description={panel.description} actions={badges} padding={['stat', 'table'].includes(panel.type) ? 'none' : 'md'} width={box.width} height={box.height}>
      {(width, height) => (
        <ErrorBoundary onError={(error) => report(panel, `threw: ${error.message}`)}>
          {({ error }) => (error ? note(`Threw: ${error.message}`) : blank ? note('No data') : <Body {...{ panel, frames, width, height }} {...rest} />)}
        </ErrorBoundary>
      )}
    </PanelChrome>
  );
}

async function marksOf(dashboard, scope) {
  const marks = await Promise.all((dashboard.annotations?.list ?? []).filter((a) => a.enable && a.expr).map(async (a) => {
    const frames = await query({ expr: a.expr, interval: a.step }, scope, window.innerWidth);
    return frames.flatMap(({ fields: [time] }) => time?.values ?? []).map((time) => ({ time, color: a.iconColor }));
  }));
  return marks.flat();
}

// Legends are measured, and then plots sized, over several frames.
window.settle = async () => {
  for (let frame = 0; frame < 20; frame++) await new Promise(requestAnimationFrame);
};

window.draw = async (dashboard, args) => {
  const problems = [];
  const report = (panel, fault) => problems.push(`"${panel.title}": ${fault}`);
  const scope = await scopeOf(dashboard, args);
  const marks = await marksOf(dashboard, scope);
  const cells = await Promise.all(dashboard.panels.filter(({ gridPos }) => boxOf(gridPos).top < (args.height ?? Infinity)).map(async (panel) => {
    const cell = { panel, box: boxOf(panel.gridPos), faults: [] };
    if (panel.type === 'row') return cell;
    if (panel.type === 'text') return { ...cell, frames: [] };
    try {
      if (!(panel.type in PANELS)) throw new Error(`cannot draw a ${panel.type} panel`);
      const frames = await framesOf(panel, scope, cell.box.width);
      return { ...cell, frames, faults: faultsOf(panel, frames) };
    } catch (error) {
      return { ...cell, faults: [error.message] };
    }
  }));
  cells.forEach(({ panel, faults }) => faults.forEach((fault) => report(panel, fault)));
  const height = Math.max(TOP, ...cells.map(({ box }) => box.top + box.height)) + MARGIN;
  const choices = scope.variables.map(({ state }) => `${state.label ?? state.name}: ${state.value}`.replace('$__all', 'All'));
  const show = (content) => flushSync(() => root.render(<ThemeContext.Provider value={theme}><GlobalStyles />{content}</ThemeContext.Provider>));

  show(null); // Graphs measure their text, so the fonts must load first.
  await Promise.all([400, 500].map((weight) => document.fonts.load(`${weight} 12px Inter`)));
  show(
    <PanelContextProvider value={{ eventBus: new EventBusSrv() }}>
      <div style={{ height, padding: MARGIN, background: theme.colors.background.canvas }}>
        <b>{dashboard.title}</b> · {choices.join(' · ')} · {dateTimeFormat(scope.range.from)} to {dateTimeFormat(scope.range.to)} UTC
        {cells.map((cell, i) => <div key={i} style={{ position: 'absolute', ...cell.box }}><Panel {...cell} {...{ scope, marks, report }} /></div>)}
      </div>
    </PanelContextProvider>,
  );
  await window.settle();
  return { height, problems };
};
