//! Groups the calls that a driver refused.

use super::{Block, Draft, Pass};
use crate::report::Refusal;
use crate::resolve::name_of;
use crate::sites::Site;
use kernelscope_trace::Error;
use kernelscope_trace::attributes::{key, text};
use std::collections::BTreeMap;

/// Different details and sites that are listed for one call and code. A loop can make millions.
const DETAILS_EACH: usize = 20;
const OTHERS: &str = "with other arguments";

#[derive(Debug, Default)]
pub(crate) struct Refusals {
    /// In the order of their first appearance, since the first refusal often causes the rest.
    list: Vec<Refusal>,
    groups: BTreeMap<(String, String), Vec<usize>>,
}

impl Refusals {
    fn add(&mut self, call: &str, attributes: &[u8], count: u64, mut site: Option<&Site>) {
        let code = text(attributes, key::CODE).unwrap_or_default();
        let parts =
            [key::ARGUMENTS, key::LOG].map(|key| text(attributes, key).filter(|it| !it.is_empty()));
        let mut detail = parts.into_iter().flatten().collect::<Vec<_>>().join("\n");
        let group = self.groups.entry((call.into(), code.clone())).or_default();
        let find = |detail: &str, site: Option<&Site>| {
            let is_same = |it: &Refusal| it.detail == detail && it.site.as_ref() == site;
            group.iter().copied().find(|&at| is_same(&self.list[at]))
        };
        if group.len() >= DETAILS_EACH && find(&detail, site).is_none() {
            detail = OTHERS.into();
            site = site.filter(|_| group.len() < 2 * DETAILS_EACH || find(OTHERS, site).is_some());
        }
        match find(&detail, site) {
            Some(at) => self.list[at].count = self.list[at].count.saturating_add(count),
            None => {
                group.push(self.list.len());
                self.list.push(Refusal {
                    call: call.into(),
                    code,
                    count,
                    detail,
                    site: site.cloned(),
                });
            }
        }
    }
}

impl Pass for Refusals {
    fn read(&mut self, block: &Block<'_>) {
        for (event, record) in
            block.unusual().filter(|(event, _)| event.is_refused() && event.is_in_window)
        {
            let call = name_of(block.batch, record.event.call());
            let site = block.resolver.stacks.site(event.callers.call_site);
            self.add(&call.text, record.attributes, record.event.count(), site);
        }
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        draft.report.errors = std::mem::take(&mut self.list);
        Ok(())
    }
}
